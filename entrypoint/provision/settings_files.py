"""Reads the settings: the mounted .env under Compose, or variables under `docker run`."""

import errno
import fcntl
import hashlib
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path

from clide.catalog.chat_platforms import TOKEN_NAMES
from clide.catalog.providers import get_provider_key_names
from clide.policy import joined_relay
from clide.runtime import paths
from clide.settings import envfile, proxy
from clide.settings.keys import merge_shared_keys
from clide.util.errors import ClideError, InvalidSettingsError, quote_text
from clide.util.file_versions import get_stat_version
from entrypoint.common import files

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_FILES = (paths.SHARED_KEYS, paths.SETTINGS / ".env")
# For file systems with coarse or cached timestamps, where an edit can leave stat(2) unchanged.
_REREAD_SECONDS = 2
_WRITER_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class SettingsFiles:
    """A snapshot of the settings files: the shared keys, and then .env."""

    contents: tuple[bytes, ...]
    error_message: str = ""
    open_for_writing: bool = False

    @classmethod
    def read_files(cls) -> "SettingsFiles":
        contents, has_writer = [], False
        for path in _FILES:
            try:
                with files.open_mounted_file(path) as file:
                    contents.append(file.read(envfile.MAX_FILE_BYTES + 1))
                    has_writer |= is_open_for_writing(file)
            except FileNotFoundError:
                contents.append(b"")
            except OSError as error:
                return cls(
                    (), f"{path.name} cannot be read ({error.strerror}). Make it a plain file."
                )
        return cls(tuple(contents), open_for_writing=has_writer)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(b"\0".join(self.contents)).hexdigest()

    def parse_values(self, environment: Mapping[str, str]) -> dict[str, str]:
        """A variable in `environment` overrides the files, as it does in Compose."""
        if self.error_message:
            raise InvalidSettingsError(self.error_message)
        try:
            shared = envfile.parse_env_file(self.contents[0])
        except ClideError as error:
            raise InvalidSettingsError(f"keys{error}") from None
        return _merge_environment(
            merge_shared_keys(envfile.parse_env_file(self.contents[1]), shared), environment
        )


class SettingsWatcher:
    """Reports a file only once it stops changing: a partial line can be valid, and allow more."""

    def __init__(self) -> None:
        self._last_fingerprint = ""
        self._file_versions: list[object] = []
        self._reread_at = 0.0

    def poll_stable_files(self) -> SettingsFiles | None:
        """Return None also if nothing changed. This polls, since VM file sharing has no inotify."""
        file_versions = list(map(_get_file_version, _FILES))
        if file_versions == self._file_versions and time.monotonic() < self._reread_at:
            return None
        snapshot, previous_fingerprint = SettingsFiles.read_files(), self._last_fingerprint
        self._last_fingerprint = snapshot.fingerprint
        if self._last_fingerprint != previous_fingerprint or snapshot.open_for_writing:
            self._reread_at = 0
            return None
        self._file_versions, self._reread_at = file_versions, time.monotonic() + _REREAD_SECONDS
        return snapshot


def read_when_closed() -> SettingsFiles:
    """Read the files once `is_open_for_writing` reports no writer, or after the timeout."""
    deadline = time.monotonic() + _WRITER_TIMEOUT_SECONDS
    while (snapshot := SettingsFiles.read_files()).open_for_writing and time.monotonic() < deadline:
        time.sleep(0.02)
    return snapshot


def _get_file_version(path: Path) -> object:
    try:
        file_stat = files.stat_mounted_file(path)
    except OSError as error:
        return error.errno
    return get_stat_version(file_stat)


def _merge_environment(values: dict[str, str], environment: Mapping[str, str]) -> dict[str, str]:
    brokered = {**values, **environment}.get("CLIDE_BROKERED_KEYS", "")
    brokered += " " + {**values, **environment}.get("CLIDE_PRIVATE_REGISTRIES", "")
    keys = (
        get_provider_key_names()
        | TOKEN_NAMES
        | {joined_relay.TOKEN_VARIABLE}
        | set(re.findall(r"(?<![^\s,])(\w+)@", brokered))
    )
    keys |= {proxy.PASSWORD_VARIABLE}
    if {**values, **environment}.get("CLIDE_PROXY"):
        _require_no_proxy_login(environment)
    for name, value in environment.items():
        if name in keys and value:
            raise InvalidSettingsError(
                f"{name} is a variable, which every `docker exec` shell would inherit."
                f" Mount the key as a file and set {name}_FILE, or use compose.yaml and .env."
            )
        if name.endswith("_FILE") and name.removesuffix("_FILE") in {"TTYD_PASS", *keys}:
            values[name.removesuffix("_FILE")] = _read_secret_file(name, Path(value))
        else:
            values[name] = value
    return values


def _require_no_proxy_login(environment: Mapping[str, str]) -> None:
    """Docker copies the `proxies` of its client's config.json into every container."""
    for name, value in environment.items():
        if re.fullmatch(r"(?i)(clide|https?|ftp|all)_proxy", name) and "@" in value:
            raise InvalidSettingsError(
                f"{name} is a variable with a login, which every `docker exec` shell would inherit."
                " Remove the login, from ~/.docker/config.json if it comes from there, and set"
                f" {proxy.PASSWORD_VARIABLE} in .env, or {proxy.PASSWORD_VARIABLE}_FILE."
            )


def read_extra_certificates(setting: str, name: str = "CLIDE_EXTRA_CA") -> str:
    """Return only the certificates, since the file may also contain a private key."""
    path = paths.SETTINGS / setting
    try:
        certificates = _CERTIFICATE.findall(read_mounted_file(path).decode("latin-1"))
    except OSError as error:
        raise InvalidSettingsError(
            f"{name}: {quote_text(setting)} cannot be read ({error.strerror})."
            " Copy the file beside .env and give its name."
        ) from None
    if not certificates:
        raise InvalidSettingsError(
            f"{name}: {quote_text(setting)} contains no PEM certificate."
            " Convert it with `openssl x509 -inform der`."
        )
    return "".join(certificate.replace("\r", "") + "\n" for certificate in certificates)


def read_mounted_file(path: Path) -> bytes:
    with files.open_mounted_file(path) as file:
        return file.read(envfile.MAX_FILE_BYTES + 1)


def is_open_for_writing(file: BufferedReader) -> bool:
    """The kernel denies a read lease on such a file.

    A writer that breaks the lease causes SIGIO.
    """
    try:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        # Network file systems deny every lease with the same error.
        age = time.time() - os.fstat(file.fileno()).st_mtime
        return error.errno == errno.EAGAIN and age < _WRITER_TIMEOUT_SECONDS
    return False


def _read_secret_file(name: str, path: Path) -> str:
    if not path.resolve().is_relative_to(paths.SETTINGS.parent):
        raise InvalidSettingsError(
            f"{name} is a file that the agent might read. Mount it below {paths.SETTINGS.parent}/,"
            " which only root can enter."
        )
    try:
        return read_mounted_file(path).decode("utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeDecodeError):
        raise InvalidSettingsError(
            f"{name}: {quote_text(str(path))} is not a text file. Check the mount."
        ) from None
