"""Installs Docker's Compose and buildx plugins if they are missing."""

import contextlib
import tempfile
from pathlib import Path

from clide.host.cli import process
from clide.host.cli.prerequisites import packages
from clide.host.cli.prerequisites.engine_info import require_recent_compose
from clide.util import console
from clide.util.errors import PrerequisiteError
from scripts.host import distribution

PLUGIN_DIRECTORY = Path("/usr/local/lib/docker/cli-plugins")
PACKAGED_DIRECTORY = Path("usr/libexec/docker/cli-plugins")
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def _install_from_trixie(names: list[str]) -> None:
    """Install Debian 13's plugins on Debian 12, which has only Compose v1 and no buildx."""
    console.announce_change(f"unpack Debian 13's {' and '.join(names)} into {PLUGIN_DIRECTORY}")
    with tempfile.TemporaryDirectory() as temp_directory, contextlib.chdir(temp_directory):
        for package in _download_packages(names, Path(temp_directory)):
            process.check_output(
                ["dpkg-deb", "--extract", package, "."], f"Cannot unpack {package.name}"
            )
        plugins = [PACKAGED_DIRECTORY / name for name in names]
        process.check_output(
            process.prefix_with_sudo(
                ["install", "-D", "--target-directory", PLUGIN_DIRECTORY, *plugins]
            ),
            f"Cannot write to {PLUGIN_DIRECTORY}",
        )


def _download_packages(names: list[str], temp_directory: Path) -> list[Path]:
    """apt verifies the signatures, with separate package lists so that the host's are unchanged."""
    (temp_directory / "lists/partial").mkdir(parents=True)
    (temp_directory / "sources.list").write_text(
        f"deb [signed-by={KEYRING}] {_find_mirror()} trixie main\n"
    )
    apt = [
        "apt-get",
        f"--option=Dir::Etc::SourceList={temp_directory}/sources.list",
        "--option=Dir::Etc::SourceParts=/dev/null",
        f"--option=Dir::State::Lists={temp_directory}/lists",
        "--option=Dir::State::Status=/dev/null",
        f"--option=Dir::Cache={temp_directory}",
    ]
    process.check_output([*apt, "update", "--error-on=any"], "Cannot read Debian 13's package list")
    process.check_output([*apt, "download", *names], "Cannot download from Debian 13")
    return sorted(temp_directory.glob("*.deb"))


def _find_mirror() -> str:
    packages.update_package_lists()
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    if mirrors := process.check_output(query, "Cannot read apt's sources").split():
        return mirrors[0]
    raise PrerequisiteError("apt has no Debian mirror. Add one to its sources, then retry.")


def ensure_plugins() -> None:
    if missing_plugins := [plugin for plugin in ("compose", "buildx") if not _is_installed(plugin)]:
        _install_plugins(missing_plugins)
    require_recent_compose(
        process.check_output(
            ["docker", "compose", "version", "--short"], "Docker Compose does not run"
        )
    )


def _is_installed(plugin: str) -> bool:
    return process.capture_output(["docker", plugin, "version"]).returncode == 0


def _install_plugins(plugins: list[str]) -> None:
    source = distribution.require_docker_packages(f"Docker's {plugins[0]} plugin")
    names = [source.compose if plugin == "compose" else source.buildx for plugin in plugins]
    if source.plugins_from_trixie:
        _install_from_trixie(names)
    else:
        packages.install_packages(*names)
