"""Packs and unpacks each volume in a container with no network and no other mount.

No path or symlink in the agent's home can therefore reach the host or another volume.
"""

import os
import re
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO

from clide.host.cli import process
from clide.host.cli.compose import Compose
from clide.runtime.paths import RESTORE_MARKER_NAME, TOOLCHAIN_STORE_IN_HOME
from clide.util import console
from clide.util.errors import ClideError, InvalidSettingsError, StorageError, escape_text

STAGING_DIRECTORY = ".restoring"
# In the state volume: its users, tokens and grants from before the swap, for a retry.
SNAPSHOT_DIRECTORY = ".restoring-snapshot"
_TAR = "tar --numeric-owner --acls --warning=no-timestamp"
# tar can pack a path that is too long to unpack, which would make the whole backup unusable.
_OVERLONG_PATH_GLOB = "?" * 4000 + "*"
_PATH_OMITTED_NOTICE = "A path of over 4,000 bytes was left out."
_OLD_IMAGE_MESSAGE = "The image has no zstd, and `clide up` builds one that has"
_REQUIRE_ZSTD = f"command -v zstd >/dev/null || {{ echo '{_OLD_IMAGE_MESSAGE}' >&2; exit 1; }}"
# Two seconds after a container exits, the engine drops its unread output but reports success. So
# the script prints an end marker, and runs until the host has read it and closed stdin.
_PACK_SCRIPT = f"""
    {_REQUIRE_ZSTD}
    [ ! -e {RESTORE_MARKER_NAME} ] || {{ echo 'A restore was interrupted' >&2; exit 1; }}
    find . -mindepth 1 -path ./{STAGING_DIRECTORY} -prune -o -path ./{SNAPSHOT_DIRECTORY} -prune \
        -o -regex '\\./[^/]*/{re.escape(TOOLCHAIN_STORE_IN_HOME)}' -prune \
        -o -path '{_OVERLONG_PATH_GLOB}' -prune -fprintf /dev/stderr '{_PATH_OMITTED_NOTICE}\\n' \
        -o ! -type s -print0 |
    {_TAR} --create --format=posix --sparse --null --no-recursion --files-from=- |
    zstd --threads=0
    printf %s "$1"; cat >/dev/null
"""
_DISCARD_SCRIPT = (
    f"rm -rf {STAGING_DIRECTORY}; [ -e {RESTORE_MARKER_NAME} ] || rm -rf {SNAPSHOT_DIRECTORY}"
)
# With --force, the plain tar of a version 1 backup passes through.
_UNPACK_SCRIPT = f"""
    {_REQUIRE_ZSTD}
    {_DISCARD_SCRIPT}; mkdir -m 700 {STAGING_DIRECTORY}
    zstd --decompress --force --stdout | {{
        {_TAR} --extract --same-permissions --delay-directory-restore \
            --directory={STAGING_DIRECTORY}
        cat >/dev/null
    }}
"""
_REASSIGN_SCRIPT = f"""
    cd {STAGING_DIRECTORY}; [ -d "$1" ] || exit 0
    [ "$1" = "$2" ] || mv --no-target-directory --backup=numbered "$1" "$2"
    [ "$3" = "$4" ] || chown --recursive --no-dereference "$4" "$2"
"""
_COMMIT_SCRIPT = f"""
    find . -mindepth 1 -maxdepth 1 ! -name {STAGING_DIRECTORY} ! -name {SNAPSHOT_DIRECTORY} \
        ! -name {RESTORE_MARKER_NAME} -exec rm -rf {{}} +
    find {STAGING_DIRECTORY} -mindepth 1 -maxdepth 1 -exec mv --target-directory=. {{}} +
    rmdir {STAGING_DIRECTORY}; sync --file-system .
"""
_CHUNK_BYTES = 1 << 16
_READ_CAPABILITIES = ("DAC_OVERRIDE",)
_WRITE_CAPABILITIES = (*_READ_CAPABILITIES, "CHOWN", "FOWNER", "FSETID")

_Pipes = tuple[IO[bytes], IO[bytes]]
_MemberOpener = Callable[[str], IO[bytes]]


def build_isolated_run_command(compose: Compose) -> tuple[str, ...]:
    userns_mode = compose.model["services"]["web"].get("userns_mode", "")
    # The docker command does not forward Podman's keep-id mode.
    program = "podman" if userns_mode == "keep-id" else "docker"
    return (
        *(program, "run", "--rm", "--pull=never", "--no-healthcheck", "--network=none"),
        *("--read-only", "--security-opt=no-new-privileges", "--cap-drop=ALL"),
        # Otherwise the engine's log would retain a copy of the stream.
        "--log-driver=none",
        # Uids must be mapped as they are in the box.
        f"--userns={userns_mode}",
        "--user=0:0",
    )


@dataclass(frozen=True)
class Volume:
    key: str
    name: str
    image: str
    run_command: tuple[str, ...]

    @classmethod
    def from_compose(cls, compose: Compose, key: str) -> "Volume":
        # Compose omits a volume that no service mounts from its model.
        if key not in compose.model["volumes"]:
            raise InvalidSettingsError(
                f"This box does not use the volume `{key}`. Copy its replacement manually."
            )
        name = compose.model["volumes"][key]["name"]
        return cls(key, name, compose.get_image_name("web"), build_isolated_run_command(compose))

    def is_present(self) -> bool:
        return process.capture_output(["docker", "volume", "inspect", self.name]).returncode == 0

    def reassign_directory(
        self, old_name: str, new_name: str, old_owner: str, new_owner: str
    ) -> None:
        """Give a staged directory the name and owner that this box expects."""
        if (old_name, old_owner) != (new_name, new_owner):
            self._run_script(_REASSIGN_SCRIPT, old_name, new_name, old_owner, new_owner)

    @contextmanager
    def mark_restore_in_progress(self) -> Iterator[None]:
        """The marker file survives any failure, and the box does not start while it exists."""
        self._run_script(f"touch {RESTORE_MARKER_NAME}; sync --file-system .")
        yield
        self._run_script(
            f"rm {RESTORE_MARKER_NAME}; rm -rf {SNAPSHOT_DIRECTORY}; sync --file-system ."
        )

    def _run_script(self, script: str, *arguments: str) -> None:
        _run_on_volumes([self], script, *arguments)

    @contextmanager
    def start_script(
        self, script: str, *arguments: str, is_writable: bool = True
    ) -> Iterator[_Pipes]:
        container = f"clide-volume-{secrets.token_hex(8)}"
        command = [
            *self.run_command,
            *("--interactive", f"--name={container}"),
            *(
                f"--cap-add={name}"
                for name in (_WRITE_CAPABILITIES if is_writable else _READ_CAPABILITIES)
            ),
            f"--volume={self.name}:/volume:{'rw' if is_writable else 'ro'}",
            *("--workdir=/volume", "--env=LC_ALL=C", "--entrypoint=bash", self.image),
            *("-euo", "pipefail", "-c", script, "bash", *arguments),
        ]
        pipe = subprocess.PIPE
        with tempfile.TemporaryFile() as stderr_file:
            # A new session, so that no signal stops the client between creating and starting the
            # container.
            child = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=stderr_file, start_new_session=True
            )
            try:
                with child:
                    assert child.stdin
                    assert child.stdout
                    yield child.stdin, child.stdout
                    with process.suppress_broken_pipe():
                        child.stdin.close()
                    child.wait()
            finally:
                # A container that was created but never started would remain and block the volume's
                # deletion.
                if child.returncode != 0:
                    process.capture_output([self.run_command[0], "rm", "--force", container])
            stderr_file.seek(0)
            lines = (
                escape_text(line[:500].decode(errors="replace").strip()) for line in stderr_file
            )
            # The notice must not hide the cause of a failure.
            message = next(
                (line for line in lines if not child.returncode or line != _PATH_OMITTED_NOTICE), ""
            )
        if child.returncode:
            raise ClideError(f"{self.name}: {message}. Fix that and retry.")
        if message:
            console.print_message(f"{self.name}: {message}")


def pack_volumes(volumes: Iterable[Volume], open_member: _MemberOpener) -> None:
    end_marker, truncated_keys = secrets.token_hex(16), []
    with _start_on_volumes(volumes, _PACK_SCRIPT, end_marker, is_writable=False) as pipes_by_key:
        for key, (input_pipe, output) in pipes_by_key.items():
            with input_pipe, open_member(key) as member:
                if not _copy_until_marker(end_marker.encode(), output, member):
                    truncated_keys.append(key)
    # Raised last, so that a container's own error takes precedence.
    if truncated_keys:
        raise StorageError(
            f"The engine truncated the stream of the volume `{truncated_keys[0]}`. Retry."
        )


def stage_volumes(volumes: Iterable[Volume], open_member: _MemberOpener) -> None:
    """Unpack into STAGING_DIRECTORY, next to the current content."""
    with _start_on_volumes(volumes, _UNPACK_SCRIPT) as pipes_by_key:
        for key, (input_pipe, _) in pipes_by_key.items():
            with process.suppress_broken_pipe(), input_pipe, open_member(key) as member:
                shutil.copyfileobj(member, input_pipe)


def commit_staged_data(volumes: Iterable[Volume]) -> None:
    _run_on_volumes(volumes, _COMMIT_SCRIPT)


def discard_staged_data(volumes: Iterable[Volume]) -> None:
    _run_on_volumes(volumes, _DISCARD_SCRIPT)


def _copy_until_marker(end_marker: bytes, source: IO[bytes], destination: IO[bytes]) -> bool:
    pending = b""
    while chunk := os.read(source.fileno(), _CHUNK_BYTES):
        pending += chunk
        destination.write(pending[: -len(end_marker)])
        pending = pending[-len(end_marker) :]
        if pending == end_marker:
            return True
    return False


def _run_on_volumes(volumes: Iterable[Volume], script: str, *arguments: str) -> None:
    with _start_on_volumes(volumes, script, *arguments):
        pass


@contextmanager
def _start_on_volumes(
    volumes: Iterable[Volume], script: str, *arguments: str, is_writable: bool = True
) -> Iterator[dict[str, _Pipes]]:
    """Run concurrently, because starting a container takes longer than most scripts."""
    with ExitStack() as stack:
        yield {
            volume.key: stack.enter_context(
                volume.start_script(script, *arguments, is_writable=is_writable)
            )
            for volume in volumes
        }
