"""The image's pins must be installable on arm64, which no test machine runs."""

import json

import pytest
from rattler import Version, VersionSpec

from image.install_conda_tools import LOCK_DIRECTORY, TOOLS_PATH, read_specs
from tests.paths import PROJECT

# A version is listed if conda-forge/NAME-feedstock merged it with .ci_support/linux_aarch64_.yaml.
# Check there before adding one.
AARCH64_VERSIONS = {
    "gh": ["2.102.0"],
    "glab": ["1.94.0"],
    "nodejs": ["24.16.0"],
    "ttyd": ["1.7.7"],
}
TOOL_SPECS = dict(spec.split(maxsplit=1) for spec in read_specs(TOOLS_PATH))
NPM_LOCKS = [
    *sorted(PROJECT.glob("image/agents/*/package-lock.json")),
    PROJECT / "clide/services/portal/page/package-lock.json",
]


@pytest.mark.parametrize("name", TOOL_SPECS)
def test_conda_tool_has_an_aarch64_build(name):
    spec = VersionSpec(TOOL_SPECS[name])
    assert any(spec.matches(Version(version)) for version in AARCH64_VERSIONS[name])


@pytest.mark.parametrize("lock", sorted(LOCK_DIRECTORY.glob("*.lock")), ids=lambda path: path.stem)
def test_conda_lock_satisfies_the_tool_specs(lock):
    versions = {line.split()[0]: line.split()[1].removeprefix("==") for line in read_specs(lock)}
    for name, spec in TOOL_SPECS.items():
        assert VersionSpec(spec).matches(Version(versions[name])), name


@pytest.mark.parametrize("lock", NPM_LOCKS, ids=lambda path: path.parent.name)
def test_npm_lock_has_an_arm64_package_for_each_x64_package(lock):
    packages = json.loads(lock.read_text())["packages"]

    def list_linux_packages(cpu):
        return {
            path.replace(cpu, "CPU")
            for path, package in packages.items()
            if (package.get("os"), package.get("cpu")) == (["linux"], [cpu])
            and package.get("integrity")
        }

    assert list_linux_packages("arm64") == list_linux_packages("x64") != set()
