"""Every start waits for these processes, and their imports stay in memory."""

import subprocess
import sys

import pytest

from tests.paths import PROJECT

UNEXPECTED_IMPORTS_BY_PROCESS = {
    "clide.services.audit": {
        "pydantic",
        "jinja2",
        "msgspec",
        "asyncio",
        "hashlib",
        "inspect",
        "idna",
    },
    "clide.services.portal": {"pydantic", "jinja2", "click", "importlib.metadata"},
    "entrypoint.controller": {"pydantic", "asyncio", "idna"},
    "entrypoint.sidecar": {"pydantic", "jinja2", "msgspec", "asyncio", "subprocess"},
    "entrypoint.supervisor": {"pydantic", "jinja2", "msgspec", "asyncio", "importlib.metadata"},
    "entrypoint.watchdog": {
        "pydantic",
        "jinja2",
        "msgspec",
        "asyncio",
        "hashlib",
        "subprocess",
        "inspect",
    },
    "firewall.resolver": {"pydantic", "jinja2", "importlib.metadata", "idna"},
}


@pytest.mark.parametrize("package", UNEXPECTED_IMPORTS_BY_PROCESS)
def test_process_does_not_import_large_library_that_it_does_not_use(package):
    program = f"import sys, {package}.__main__; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert f"{package}.__main__" in modules
    assert UNEXPECTED_IMPORTS_BY_PROCESS[package].intersection(modules) == set()


@pytest.mark.parametrize(
    ("module", "unexpected_modules"),
    [
        ("clide.agent.cli.main", {"socket"}),
        ("clide.agent.terminal.connector", {"re", "socket", "subprocess", "typing"}),
        ("clide.agent.terminal.pty_server", {"subprocess", "typing"}),
        ("clide.cli", {"typer", "shutil"}),
        ("entrypoint.common.enter", {"typing", "pathlib"}),
        ("entrypoint.control_cli.main", {"hashlib"}),
    ],
)
def test_command_does_not_import_module_that_few_calls_use(module, unexpected_modules):
    program = f"import sys, {module}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert module in modules
    assert unexpected_modules.intersection(modules) == set()


@pytest.mark.parametrize("arguments", ["status", "status --json --all", "blocked", "blocked --all"])
def test_report_command_imports_neither_typer_nor_policy(arguments, tmp_path):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "clide.cli", *arguments.split()],
        env={"XDG_CONFIG_HOME": str(tmp_path), "PYTHONPATH": str(PROJECT)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert "No box exists for this directory" in result.stderr
    assert {"typer", "pydantic", "clide.policy.allowlist"} & set(result.stderr.split()) == set()


def test_command_defers_garbage_collection():
    program = (
        "import atexit, gc; from clide.util.console import run_command_and_exit\n"
        "atexit.register(lambda: print(gc.get_threshold()[0], gc.get_freeze_count() > 1000))\n"
        "run_command_and_exit(tuple)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "100000 True\n"
