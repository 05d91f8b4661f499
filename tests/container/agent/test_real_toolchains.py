"""Small projects build and pass their tests with conda-forge's packages, served from the lab."""

import pytest

from tests.lab.conda_channel import CondaChannel
from tests.lab.toolchain_projects import PROJECTS, write_project

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
# The image's gcc replaces them, so an installer that requests one fails.
COMPILER_PACKAGES = ("gcc_impl_linux-64", "gcc_impl_linux-aarch64")


@pytest.fixture(scope="module")
def box(open_checkout):
    with open_checkout() as box:
        yield box.up("web")


@pytest.mark.parametrize("name", PROJECTS)
def test_project_builds_with_no_setup(lab, box, request, name):
    project, channel = PROJECTS[name], CondaChannel.from_lab(lab)
    for specs in project.conda_specs:
        channel.add_real_packages(specs, request.config.cache.mkdir("conda"), COMPILER_PACKAGES)
    write_project(project, box.workspace / "templates" / name)
    result = box.run_as_agent(f"set -e; cp -r templates/{name} .; cd {name}\n{project.script}")
    assert result.stdout == project.expected_output, result.stderr
