"""Under default settings, neither side damages the other's dependency environments."""

import json
import shutil

import pytest

from tests.lab.host_environments import HostProject

PRINT_VERSIONS = """node -p 'require("dep")'; (cd packages/web; node -p 'require("dep")')"""
PRINT_PREFIX = "python -c 'import sys; print(sys.prefix)'"
IMPORT_LAB_PACKAGE = "python -m labpackage"


def run_script(box, script):
    result = box.run_as_agent(f"set -e; export npm_config_audit=false; {script}")
    assert result.succeeded, result.stderr
    return result.stdout


def run_cli(box, *arguments):
    result = box.run_cli(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def list_volumes(box):
    label = f"com.docker.compose.project={box.name}"
    return box.lab.docker.volumes.list(filters={"label": label})


@pytest.fixture
def unchanged_host(host):
    snapshot = host.take_snapshot()
    yield
    assert host.take_snapshot() == snapshot


@pytest.fixture(scope="class")
def stopped_box(open_checkout):
    with open_checkout() as box:
        try:
            yield box
        finally:
            box.run_cli("down", "--delete", "--yes")


@pytest.fixture(scope="class")
def host(stopped_box):
    return HostProject(stopped_box)


@pytest.mark.usefixtures("unchanged_host")
class TestAfterClideUp:
    @pytest.fixture(scope="class")
    @classmethod
    def box(cls, stopped_box, host):
        run_cli(stopped_box, "up")
        return stopped_box

    @pytest.mark.slow
    def test_python_tools_use_default_paths(self, box):
        output = run_script(
            box,
            f"""uv run {PRINT_PREFIX}; uv run --directory services/api {PRINT_PREFIX}
            uv venv --clear; uv pip install labpackage; .venv/bin/{IMPORT_LAB_PACKAGE}
            for path in tools/venv .tox/py; do python -m venv --clear --without-pip $path; done
            tools/venv/bin/{PRINT_PREFIX}; git status --porcelain""",
        )
        assert output.split() == [
            "/workspace/.venv",
            "/workspace/services/api/.venv",
            "42",
            "/workspace/tools/venv",
        ]

    @pytest.mark.slow
    def test_npm_installs_a_workspace_after_rm_and_git_clean(self, box):
        output = run_script(
            box,
            f"""npm ci >&2; rm -rf node_modules packages/web/node_modules; ls -A node_modules
            npm install >&2; git clean -xfdq; ls -A node_modules; mkdir node_modules
            npm ci >&2; {PRINT_VERSIONS}; git status --porcelain""",
        )
        assert output == "1\n2\n"


@pytest.mark.usefixtures("unchanged_host")
class TestAfterComposeUp:
    @pytest.fixture(scope="class")
    @classmethod
    def box(cls, stopped_box, host):
        return stopped_box.up("web")

    def test_uv_works_in_an_environment_outside_the_project(self, box, host):
        output = run_script(
            box,
            f"""uv run {PRINT_PREFIX}; uv run --project services/api {PRINT_PREFIX}
            (cd services/new; uv run {PRINT_PREFIX}; rm uv.lock)
            uv venv --clear; uv pip install labpackage; uv run {IMPORT_LAB_PACKAGE}
            git status --porcelain""",
        )
        *prefixes, last_line = output.split()
        assert last_line == "42"
        assert len({prefix for prefix in prefixes if prefix.startswith("/home/")}) == 3
        assert not (host.root / "services/new/.venv").exists()

    @pytest.mark.parametrize(
        "command",
        [
            "npm ci --no-audit",
            "rm -rf node_modules packages/web/node_modules .tox",
            "git clean -xfd",
            "python -m venv --without-pip tools/venv",
            "uv venv --clear tools/venv",
            "mv services/api/.venv services/api/old",
        ],
    )
    def test_write_to_a_host_environment_fails_and_names_the_fix(self, box, command):
        result = box.run_as_agent(command)
        assert result.failed
        assert "read-only in the box. Run `clide up` on the host" in result.stderr

    def test_host_node_modules_is_readable_and_its_cache_writable(self, box):
        script = "mkdir -p node_modules/.cache; cd node_modules/.cache; touch file; rm file"
        assert run_script(box, f"{PRINT_VERSIONS}; {script}") == "1\n2\n"

    def test_tracked_node_modules_is_writable(self, box):
        script = "rm -r fixtures/node_modules; git checkout -q fixtures; git status --porcelain"
        assert run_script(box, script) == ""

    @pytest.mark.slow
    def test_environment_is_owned_by_last_installer(self, box, host):
        run_script(
            box,
            """mkdir app; cd app; echo {} >package.json; npm install ../vendor/dep-1.0.0.tgz; npm ci
            python -m venv --without-pip env
            python -m venv --without-pip --clear env; rm -r env""",
        )
        host.run("cd app; npm ci --no-audit")
        snapshot = host.take_snapshot(["app/node_modules"])
        assert box.run_as_agent("rm -rf app/node_modules").failed
        assert host.take_snapshot(["app/node_modules"]) == snapshot
        host.run("rm -r app")

    def test_pnpm_store_is_configured_in_the_home_directory(self, box):
        output = run_script(box, "cat ~/.config/pnpm/rc; echo $pnpm_config_store_dir; echo ~")
        config_line, variable, home = output.split()
        assert variable == f"{home}/.local/share/pnpm/store"
        assert config_line == f"store-dir={variable}"

    def test_address_sanitizer_accepts_the_preloaded_library(self, box):
        build = "echo 'int main() {}' | gcc -fsanitize=address -xc - -o /tmp/sanitized"
        assert run_script(box, f"{build}; ASAN_OPTIONS=detect_leaks=0 /tmp/sanitized") == ""

    def test_only_the_agent_loads_the_library(self, box):
        command = ("grep", "-q", "libclide-environments", "/proc/self/maps")
        assert box.run("clide-enter", *command).succeeded
        assert [box.run(*command, user=user).rc for user in ("0", "clide-portal")] == [1, 1]


@pytest.mark.slow
class TestLifecycle:
    def test_volumes_track_host_environments_until_box_is_deleted(self, stopped_box, host):
        box = stopped_box
        (host.root / "services/new/uv.lock").touch()
        run_cli(box, "up")
        run_script(box, "uv sync; npm ci; touch .venv/marker tools/venv/marker source")

        checkpoint = json.loads(run_cli(box, "checkpoints", "take", "--json"))["id"]
        run_script(box, "rm source")
        run_cli(box, "undo", str(checkpoint), "--yes")
        run_script(box, f"ls source .venv/marker; {PRINT_VERSIONS}")

        # What the agent installs causes no restart.
        run_script(box, "mkdir app; cd app; echo {} >package.json; npm i ../vendor/dep-1.0.0.tgz")
        started_at = box.container.attrs["State"]["StartedAt"]
        run_cli(box, "up")
        assert box.container.attrs["State"]["StartedAt"] == started_at

        # Deleting a mount point on the host detaches its volume.
        for path in (".venv", "tools/venv"):
            shutil.rmtree(host.root / path)
        new_environments = (".venv", "price $list/env")
        for path in new_environments:
            host.create_venv(path)
        snapshot = host.take_snapshot(new_environments)
        run_script(box, "uv sync")
        assert box.run_as_agent("rm -rf .venv price*").failed
        assert 'The box needs its own ".venv", so it restarts.' in box.run_cli("up").stderr
        run_script(box, "ls .venv/marker; rm -rf .venv price*")
        assert host.take_snapshot(new_environments) == snapshot

        # The engine recreates a missing mount point as root.
        mount_point = host.root / "services/new/.venv"
        mount_point.rmdir()
        box.container.restart()
        box.wait_until_healthy()
        run_cli(box, "up")
        assert mount_point.stat().st_uid == host.root.stat().st_uid
        run_script(box, "mountpoint services/new/.venv")

        run_cli(box, "down")
        assert not mount_point.exists()
        run_cli(box, "up")
        assert run_script(box, PRINT_VERSIONS) == "1\n2\n"
        run_cli(box, "down", "--delete", "--yes")
        assert list_volumes(box) == []


@pytest.mark.slow
def test_shared_mode_lets_the_box_change_the_hosts_environments(create_box):
    box = create_box({"CLIDE_DEPENDENCIES": "shared"})
    host = HostProject(box)
    run_cli(box, "up")
    run_script(box, f"{PRINT_VERSIONS}; rm -r node_modules; uv sync -q --directory services/new")
    assert not (host.root / "node_modules").exists()
    assert (host.root / "services/new/.venv/pyvenv.cfg").exists()
