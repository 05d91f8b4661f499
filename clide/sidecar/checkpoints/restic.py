"""Runs restic, the storage engine. It is given streams, and never a path in the workspace.

restic opens files by absolute path, so a directory replaced by a symlink could redirect it.
"""

import base64
import fcntl
import hashlib
import json
import shutil
import subprocess
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from clide.util.atomic_files import write_durably
from clide.util.errors import ClideError, StorageError, quote_text

# What `restic init` creates, but with the cheapest scrypt parameters, for which it has no option.
# The defaults would cost half a second per call. The key is not secret: the mounts protect the
# store.
_TEMPLATE_PATH = Path(__file__).with_name("empty_repository.json")
_PASSWORD = "clide"
_PIPE_BYTES = 1 << 20
_CIPHER_OVERHEAD_BYTES = 32


class _IndexedBlob(NamedTuple):
    size: int
    # Asked for a blob in a missing or truncated pack, restic retries for minutes.
    is_present: bool


class Restic:
    def __init__(self, store_directory: Path) -> None:
        self._repository, self._temp_directory = (
            store_directory / "restic",
            store_directory / "scratch",
        )
        self._program = shutil.which("restic") or "restic"
        self._index: dict[str, _IndexedBlob] = {}
        if not self._repository.exists():
            self._create_repository()

    def start_backup(self) -> "subprocess.Popen[bytes]":
        arguments = ["backup", "--stdin", "--json", "--host=clide", "--force", "--pack-size=4"]
        backup = self._start_process(arguments, stdin=subprocess.PIPE)
        assert backup.stdin
        # A larger pipe lets reading continue while restic works. The quota is shared with the
        # agent.
        with suppress(PermissionError):
            fcntl.fcntl(backup.stdin, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        return backup

    def finish_backup(self, backup: "subprocess.Popen[bytes]", content: bytes = b"") -> str:
        """Append `content`, and return a prefix of the snapshot's id."""
        return str(json.loads(_wait_for_output(backup, content).splitlines()[-1])["snapshot_id"])

    def start_dump(self, snapshot: str) -> "subprocess.Popen[bytes]":
        return self._start_process(["dump", "--no-lock", snapshot, "/stdin"])

    def is_readable(self, snapshot: str) -> bool:
        with self.start_dump(snapshot) as dump:
            assert dump.stdout
            while dump.stdout.read(_PIPE_BYTES):
                pass
        return dump.returncode == 0

    def is_complete(self, snapshots: Collection[str]) -> bool:
        """Return whether every file that `snapshots` need exists. Data packs are not read."""
        names = [file.name for file in self._repository.glob("snapshots/*")]
        if not all(any(name.startswith(snapshot) for name in names) for snapshot in snapshots):
            return False
        has_all_blobs = all(blob.is_present for blob in self._read_index().values())
        return has_all_blobs and self._run_query("check") is not None

    def rebuild_index(self) -> None:
        _wait_for_output(self._start_process(["rebuild-index"]))

    def read_intact_blobs(self, snapshot: str) -> Iterator[tuple[int, bytes]]:
        """Yield the offset and content of each blob of `snapshot` that can be decrypted."""
        self._index = index = self._index or self._read_index()

        def read_blob(blob_id: str) -> bytes | None:
            is_present = blob_id in index and index[blob_id].is_present
            return self._run_query("cat", "blob", blob_id) if is_present else None

        header = self._run_query("cat", "snapshot", snapshot)
        if not (tree := header and read_blob(json.loads(header)["tree"])):
            return
        offset = 0
        for blob_id in json.loads(tree)["nodes"][0]["content"]:
            if blob_id not in index:
                return
            if (blob := read_blob(blob_id)) is not None:
                yield offset, blob
            offset += index[blob_id].size

    def rewrite_key_files(self) -> int:
        """Restore the config and the key, which are constant. Return how many were damaged."""
        return _write_key_files(self._repository)

    def prune_snapshots(self, snapshots: Collection[str], spare_bytes: int) -> None:
        """Delete all but `snapshots`, and the temporary files of a killed run."""
        retained_prefixes = tuple(snapshots)
        for file in self._repository.glob("snapshots/*"):
            if not file.name.startswith(retained_prefixes):
                file.unlink()
        for file in list(self._repository.rglob("*-tmp-*")):
            file.unlink()
        limits = ["--max-unused=0", f"--max-repack-size={max(0, spare_bytes)}"]
        _wait_for_output(self._start_process(["prune", *limits]))

    def _read_index(self) -> dict[str, _IndexedBlob]:
        pack_sizes = {file.name: file.stat().st_size for file in self._repository.glob("data/*/*")}
        indexes = (
            self._run_query("cat", "index", f.name) for f in self._repository.glob("index/*")
        )
        return {
            blob["id"]: _IndexedBlob(
                size=blob.get("uncompressed_length") or blob["length"] - _CIPHER_OVERHEAD_BYTES,
                is_present=blob["offset"] + blob["length"] <= pack_sizes.get(pack["id"], 0),
            )
            for index in indexes
            if index
            for pack in json.loads(index)["packs"]
            for blob in pack["blobs"]
        }

    def _run_query(self, *arguments: str) -> bytes | None:
        """Return the output of a read-only command, or None if it fails."""
        with suppress(ClideError):
            return _wait_for_output(self._start_process(["--no-lock", *arguments]))
        return None

    def _start_process(
        self, arguments: list[str], stdin: Any = subprocess.DEVNULL
    ) -> "subprocess.Popen[bytes]":
        # Nothing else uses the repository, so any lock is stale.
        for lock in self._repository.glob("locks/*"):
            lock.unlink()
        self._temp_directory.mkdir(exist_ok=True)
        return subprocess.Popen(
            [self._program, f"--repo={self._repository}", "--no-cache", "--quiet", *arguments],
            env={"RESTIC_PASSWORD": _PASSWORD, "TMPDIR": str(self._temp_directory)},
            bufsize=_PIPE_BYTES // 4,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def _create_repository(self) -> None:
        temp_directory = self._repository.with_suffix(".new")
        _write_key_files(temp_directory)
        temp_directory.rename(self._repository)


def _write_key_files(repository: Path) -> int:
    """Return how many files were missing or had other content."""
    template = json.loads(_TEMPLATE_PATH.read_text())
    key = json.dumps(template["key"]).encode()
    for name in ("data", "index", "keys", "locks", "snapshots"):
        (repository / name).mkdir(parents=True, exist_ok=True)
    written_count = 0
    for path, content in {
        repository / "config": base64.b64decode(template["config"]),
        repository / "keys" / hashlib.sha256(key).hexdigest(): key,
    }.items():
        if not path.exists() or path.read_bytes() != content:
            write_durably(path, content)
            written_count += 1
    return written_count


def _wait_for_output(process: "subprocess.Popen[bytes]", stdin_content: bytes = b"") -> bytes:
    output, errors = process.communicate(stdin_content or None)
    if process.returncode:
        cause = errors.decode(errors="replace").strip().partition("\n")[0]
        raise StorageError(
            f"restic failed: {quote_text(cause, 200)}. Check that Docker's disk has free space."
        )
    return output
