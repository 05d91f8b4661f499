"""Each `clide` command but `update` and `run`, with short and long allowlists and a long log."""

import secrets
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench.boxes import run_box
from bench.comparison import Comparison
from clide.runtime import accounts, paths
from tests.lab.box import CLI, Box, find_free_port
from tests.lab.network import Lab

LOG_LINE_COUNT = 1_000_000
READ_ONLY_COMMANDS = (
    "exec true",
    "status",
    "ls",
    "open --json",
    "logs --tail 20",
    "blocked",
    "log",
    "explain https://host1.test/",
    "approve",
    "doctor",
    "--help",
)
# The last one matches nothing, so it reads every line.
LOG_COMMANDS = ("blocked", "log", "log --refused", "log --since 10m", "log --host absent.test")
_FETCH_UNTIL_SUCCESS = """
import ssl, sys, time, urllib.request
context = ssl.create_default_context()
print(flush=True)
for _ in range(1500):
    try:
        urllib.request.urlopen(sys.argv[1], context=context)
    except OSError:
        time.sleep(0.02)
    else:
        print("answered", flush=True)
        break
"""


def generate_comparisons(lab: Lab) -> Iterator[Comparison]:
    with run_box(lab, _build_settings(10)) as empty, run_box(lab, _build_settings(10)) as logged:
        _fill_log(logged)
        for arguments in LOG_COMMANDS:
            contenders = {
                "": partial(_measure_cli, logged, arguments),
                "empty log": partial(_measure_cli, empty, arguments),
            }
            yield Comparison(f"`clide {arguments}`, {LOG_LINE_COUNT:,} lines", "ms", contenders)
    for entry_count in (10, 5000):
        with run_box(lab, _build_settings(entry_count)) as box:
            yield from _compare_commands(box.up(), f"{entry_count:,} entries")


def _compare_commands(box: Box, size: str) -> Iterator[Comparison]:
    measurements = {
        arguments: partial(_measure_cli, box, arguments) for arguments in READ_ONLY_COMMANDS
    } | {
        "allow": partial(_measure_allow, box),
        "allow --for 5m": partial(_measure_allow, box, "--for 5m"),
        "deny": partial(_measure_deny, box),
        "login github": partial(_measure_login, box),
        "up, already running": partial(_measure_cli, box, "up"),
        "request, already allowed": partial(
            _measure_cli, box, "exec clide request host1.test --reason a"
        ),
        "forward, to its URL": partial(_measure_forward, box),
        "down": partial(_measure_down, box),
        "verify": partial(_measure_cli, box, "verify"),
    }
    baseline = {"bare `docker exec`": partial(_measure_docker_exec, box)}
    for arguments, operation in measurements.items():
        yield Comparison(f"`clide {arguments}`, {size}", "ms", {"": operation} | baseline)
    reload_contenders = {
        "": partial(_measure_reload, box),
        "restarting the box": partial(_measure_restart, box),
    }
    yield Comparison(f"Saving .env to a new host answering, {size}", "ms", reload_contenders)


def _build_settings(entry_count: int) -> dict[str, str]:
    return {"CLIDE_ALLOWED_HOSTS": " ".join(f"host{number}.test" for number in range(entry_count))}


def _fill_log(box: Box) -> None:
    program = Path(__file__).with_name("long_log.py").read_text()
    box.run_supervisorctl("stop", "audit")
    result = box.run(
        paths.PYTHON, "-I", "-c", program, str(LOG_LINE_COUNT), user=accounts.AUDIT_USER
    )
    box.run_supervisorctl("start", "audit")
    line_count = int(box.run_as_root(f"cat {paths.AUDIT}/audit.jsonl* | wc -l").stdout)
    if result.failed or line_count < LOG_LINE_COUNT:
        raise RuntimeError(f"the log has only {line_count} lines: {result.stderr}")


def _measure_milliseconds(operation: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    operation()
    return (time.perf_counter() - start_time) * 1000


def _measure_docker_exec(box: Box) -> float:
    command = ["docker", "exec", box.container.name, "true"]
    return _measure_milliseconds(
        partial(subprocess.run, command, stdin=subprocess.DEVNULL, check=True)
    )


def _measure_cli(box: Box, arguments: str, stdin_text: str = "") -> float:
    def run_cli() -> None:
        if (result := box.run_cli(*arguments.split(), input=stdin_text)).returncode:
            raise RuntimeError(f"clide {arguments} failed: {result.stdout}{result.stderr}")

    return _measure_milliseconds(run_cli)


def _measure_login(box: Box) -> float:
    return _measure_cli(box, "login github", stdin_text=f"github_pat_{secrets.token_hex(8)}")


def _measure_forward(box: Box) -> float:
    command = [*CLI, "forward", "3000", "--host-port", str(find_free_port())]
    start_time = time.perf_counter()
    with subprocess.Popen(
        command, env=box.cli_environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        assert process.stdout
        url = process.stdout.readline()
        elapsed = (time.perf_counter() - start_time) * 1000
        process.terminate()
    if not url.startswith(b"http://"):
        raise RuntimeError("clide forward printed no URL")
    return elapsed


def _measure_down(box: Box) -> float:
    elapsed = _measure_cli(box, "down")
    box.up()
    return elapsed


def _generate_hostname() -> str:
    return f"n{secrets.token_hex(4)}.lab.test"


def _measure_allow(box: Box, options: str = "") -> float:
    name = _generate_hostname()
    elapsed = _measure_cli(box, f"allow {name} {options}")
    _measure_cli(box, f"deny {name}")
    return elapsed


def _measure_deny(box: Box) -> float:
    name = _generate_hostname()
    _measure_cli(box, f"allow {name}")
    return _measure_cli(box, f"deny {name}")


def _measure_reload(box: Box) -> float:
    name, allowlist = _generate_hostname(), box.env["CLIDE_ALLOWED_HOSTS"]
    box.lab.set_dns_record(name, box.lab.get_ipv4("shared"))
    agent = ["docker", "exec", box.container.name, "clide-enter"]
    fetch = ["python3", "-c", _FETCH_UNTIL_SUCCESS, f"https://{name}/"]
    with subprocess.Popen([*agent, *fetch], stdout=subprocess.PIPE) as process:
        assert process.stdout
        process.stdout.readline()
        start_time = time.perf_counter()
        box.write_env(CLIDE_ALLOWED_HOSTS=f"{allowlist} {name}")
        if not process.stdout.readline():
            raise RuntimeError(f"no response from {name}")
        elapsed = (time.perf_counter() - start_time) * 1000
    box.write_env(CLIDE_ALLOWED_HOSTS=allowlist)
    box.run("clide-control", "sync")
    return elapsed


def _measure_restart(box: Box) -> float:
    def restart_box() -> None:
        box.run_compose("restart", "web")
        box.wait_until_healthy()

    return _measure_milliseconds(restart_box)
