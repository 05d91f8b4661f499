"""Installs Composer's phar from its own site, and checks the published SHA-256."""

import hashlib
from functools import partial
from pathlib import Path

from clide.agent.toolchains import store
from clide.agent.toolchains.model import Launch
from clide.util import console
from clide.util.errors import ServiceUnavailableError, StorageError, escape_text

_DOWNLOAD_URL = "https://getcomposer.org/download"
_TIMEOUT_SECONDS = 60


def configure_launch(launch: Launch) -> None:
    if launch.argv:
        return
    spec = launch.requirement.spec if launch.requirement else "*"
    version = spec.removesuffix(".*")
    # The site has each full version, and the latest of 1.x, 2.x and 2.2.x.
    if version.count(".") == 2:
        release = version
    else:
        series = version if version == "2.2" else version.partition(".")[0]
        release = "latest-stable" if series == "*" else f"latest-{series}.x"
    directory = store.create_environment(f"composer-{release}", partial(_install_phar, release))
    launch.version, launch.argv = release, [str(directory / "composer")]


def _install_phar(release: str, directory: Path) -> None:
    console.print_message(f"Installing composer-{release} from getcomposer.org.")
    url = f"{_DOWNLOAD_URL}/{release}/composer.phar"
    content = _download_file(url)
    if (
        hashlib.sha256(content).hexdigest().encode()
        not in _download_file(f"{url}.sha256sum").split()
    ):
        raise StorageError(f"Cannot install composer: {url} does not match its SHA-256. Try again.")
    (directory / "composer").write_bytes(content)
    (directory / "composer").chmod(0o755)


def _download_file(url: str) -> bytes:
    import http.client
    import urllib.request  # Slow to import.

    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            return bytes(response.read())
    except (OSError, http.client.HTTPException) as error:
        raise ServiceUnavailableError(
            f"Cannot install composer from {url}: {escape_text(str(error))}. If `clide blocked`"
            " lists that host, run `clide allow @composer` on the host; else check the version and"
            " the network."
        ) from None
