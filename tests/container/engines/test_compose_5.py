"""`clide` with conda-forge's Compose 5. Every other test uses the host's own."""

import asyncio
import re

import pytest
import rattler

from image.install_conda_tools import solve_specs
from tests.lab import probes

pytestmark = pytest.mark.slow
VERSION = "5.5.1"


@pytest.fixture(scope="module")
def docker_config(tmp_path_factory):
    async def install_compose(prefix):
        records = await solve_specs([f"docker-compose=={VERSION}"], rattler.Subdir.current())
        compose = [record for record in records if record.name.normalized == "docker-compose"]
        await rattler.install(compose, prefix, execute_link_scripts=False, show_progress=False)

    directory = tmp_path_factory.mktemp("compose-5")
    asyncio.run(install_compose(directory / "prefix"))
    program = next(path for path in directory.rglob("docker-compose") if path.is_file())
    (directory / "cli-plugins").mkdir()
    (directory / "cli-plugins/docker-compose").symlink_to(program)
    return directory


def test_box_starts_enforces_firewall_and_stops(lab, create_box, docker_config):
    box = create_box({"CLIDE_ALLOWED_HOSTS": "allowed.test", "CLIDE_DEPENDENCIES": "separate"})

    def run_cli(*arguments):
        result = box.run_cli(
            *arguments, env=box.cli_environment | {"DOCKER_CONFIG": str(docker_config)}
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout + result.stderr

    run_cli("up")
    assert "keeps running" in run_cli("up")
    # This build has no version number.
    assert re.search(r"ok +Compose +dev\n.*serves this box", run_cli("doctor"), re.DOTALL)
    assert "allowed.test" in run_cli("exec", "curl", "-sS", "https://allowed.test")
    assert probes.send_packet(box, lab.get_ipv4("unlisted"), 22) == "ECONNREFUSED"
    run_cli("down")
    assert box.run_compose("ps", "--quiet").stdout == ""
