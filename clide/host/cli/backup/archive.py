"""The backup format: a zip of a manifest and one .tar.zst per volume. The host extracts none."""

import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Annotated, Final, Literal

from pydantic import AwareDatetime, BaseModel, Field

from clide.util.atomic_files import open_replacement
from clide.util.errors import ConflictError, InvalidInputError, StorageError, quote_text

VOLUME_KEYS = ("home", "state", "checkpoints", "caddy")
FORMAT_VERSION: Final = 2
_MANIFEST_NAME = "clide-backup.json"
_MAX_MANIFEST_BYTES = 1 << 16
# What zipfile, json and pydantic raise for malformed input.
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
    KeyError,
    TypeError,
)


class Identity(BaseModel):
    """The names and owner of a project's home and checkpoints within their volumes."""

    project: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    home: Annotated[str, Field(pattern=r"^clide(-[0-9]+)?$")]
    uid: Annotated[int, Field(gt=0)]
    gid: Annotated[int, Field(gt=0)]


class Manifest(BaseModel):
    version: Literal[1, 2] = FORMAT_VERSION
    made: AwareDatetime
    workspace: str
    identity: Identity


class Archive:
    def __init__(self, zip_file: zipfile.ZipFile, manifest: Manifest) -> None:
        self._zip, self.manifest = zip_file, manifest
        self._suffix = ".tar" if manifest.version == 1 else ".tar.zst"

    def create_member(self, volume: str) -> IO[bytes]:
        return self._zip.open(volume + self._suffix, "w", force_zip64=True)

    def open_member(self, volume: str) -> IO[bytes]:
        return self._zip.open(volume + self._suffix)


@contextmanager
def create_archive(file: Path, manifest: Manifest) -> Iterator[Archive]:
    """The file has mode 0600, and appears only once it is complete."""
    if os.path.lexists(file):
        raise ConflictError(f"{_quote_path(file)} exists. Specify a new file.")
    if not file.parent.is_dir():
        raise InvalidInputError(
            f"{_quote_path(file.parent)} is not a directory. Create it, or specify another."
        )
    temp_name = f".clide-backup.{secrets.token_hex(4)}"
    with (
        open_replacement(file, 0o600, sync=True, temp_name=temp_name) as stream,
        zipfile.ZipFile(stream, "w") as zip_file,
    ):
        zip_file.writestr(_MANIFEST_NAME, manifest.model_dump_json())
        yield Archive(zip_file, manifest)


@contextmanager
def open_verified_archive(file: Path) -> Iterator[Archive]:
    """Verify the checksum of every member first."""
    with ExitStack() as stack:
        stream = stack.enter_context(file.open("rb"))
        try:
            zip_file = stack.enter_context(zipfile.ZipFile(stream))
            archive = Archive(zip_file, _read_manifest(zip_file, file))
            for volume in VOLUME_KEYS:
                with archive.open_member(volume) as member:
                    while member.read(1 << 20):
                        pass
        except _CORRUPTION_ERRORS:
            raise StorageError(
                f"{_quote_path(file)} is corrupt, or is not from `clide backup`. Use another copy."
            ) from None
        yield archive


def _read_manifest(zip_file: zipfile.ZipFile, file: Path) -> Manifest:
    with zip_file.open(_MANIFEST_NAME) as member:
        fields = json.loads(member.read(_MAX_MANIFEST_BYTES))
    if fields["version"] > FORMAT_VERSION:
        raise StorageError(
            f"{_quote_path(file)} is from a newer clide. Upgrade clide, then restore it."
        )
    return Manifest.model_validate(fields)


def _quote_path(file: Path) -> str:
    return quote_text(str(file), 200)
