"""Updates the home from the manifest. A change that was made in the box takes precedence."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from clide.agent.imports import STAMP_NAME, documents, has_requirement
from clide.agent.launcher import home_files
from clide.runtime import import_layout
from clide.util.atomic_files import write_atomically
from clide.util.errors import escape_text
from clide.util.locks import acquire_lock

_BLOCK_START = b"<!-- clide: imported from the host. Write your own text outside it. -->\n"
_BLOCK_END = b"<!-- clide: end of import -->\n"
_PARTS = ("files", "instructions", "documents")


def apply_export(home: str, version: str) -> None:
    """Report a failure, since it must not keep an agent or a shell from starting."""
    try:
        with acquire_lock(home):
            _Importer(Path(home)).apply_manifest(version)
    except (OSError, ValueError) as error:
        cause = escape_text(str(error))
        print(f"clide: Cannot import your settings: {cause}. Run `clide up`.", file=sys.stderr)


class _Importer:
    def __init__(self, home: Path) -> None:
        self._home, self._state_directory = home, home / import_layout.STATE_DIRECTORY
        self._notes: list[str] = []
        # Deleting one of these in the box makes the next launch import it again.
        self._watched_paths: list[str] = []
        self._missing_requirements: set[str] = set()
        self._is_complete = True
        # By part and target, what the last import wrote.
        self._state: dict[str, dict[str, Any]] = {part: {} for part in _PARTS}
        with suppress(OSError, ValueError, KeyError, TypeError):
            state = json.loads((self._state_directory / "state.json").read_bytes())
            self._state = {part: dict(state[part]) for part in _PARTS}

    def apply_manifest(self, version: str) -> None:
        manifest = json.loads(self._read_export_file(import_layout.MANIFEST_NAME))
        if manifest["format"] != import_layout.FORMAT_VERSION:
            raise ValueError("the host's clide is of another version")
        self._state_directory.mkdir(0o700, parents=True, exist_ok=True)
        updates = (self._update_file, self._update_instructions, self._update_document)
        for part, update in zip(_PARTS, updates, strict=True):
            for target in self._state[part].keys() - manifest[part].keys():
                with self._report_error(target):
                    update(target, ())
            for target, content in manifest[part].items():
                with self._report_error(target):
                    update(target, content)
        for target in (*self._state["instructions"], *self._state["documents"]):
            if os.path.lexists(path := self._home / target):
                self._watched_paths.append(str(path))
        self._save_state(version if self._is_complete else "")

    def _read_export_file(self, name: str) -> bytes:
        content = Path(import_layout.BOX_DIRECTORY, name).read_bytes()
        return content.replace(import_layout.HOME_MARKER.encode(), bytes(self._home))

    @contextmanager
    def _report_error(self, target: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The target and the saved state can hold anything.
            self._is_complete = False
            cause = error.strerror if isinstance(error, OSError) else error
            self._notes.append(f"Cannot update ~/{target}: {cause}. Correct or delete that file.")

    def _report_conflict(self, target: str) -> None:
        self._watched_paths.append(str(self._home / target))
        self._notes.append(
            f"Kept the box's own version of ~/{target}. Delete it there to get the host's."
        )

    def _update_file(self, target: str, entry: Any) -> None:
        """`entry` is the blob's name and whether it is executable, or empty to delete the file."""
        path, records = self._home / target, self._state["files"]
        imported_entry, imported_digest = records.get(target, (None, None))
        if entry == imported_entry and os.path.lexists(path):
            return
        current_digest = _compute_digest(path.read_bytes()) if path.is_file() else None
        if not entry:
            if current_digest == imported_digest:
                self._delete_file(path)
            del records[target]
            return
        content = self._read_export_file(entry[0])
        if os.path.lexists(path) and current_digest not in (
            imported_digest or "",
            _compute_digest(content),
        ):
            self._report_conflict(target)
            return
        self._require_in_home(path).parent.mkdir(0o700, parents=True, exist_ok=True)
        write_atomically(path, content, 0o755 if entry[1] else 0o644)
        records[target] = entry, _compute_digest(content)

    def _update_instructions(self, target: str, text: Any) -> None:
        """The text goes in a marked block, beside the box's block and any text of its own."""
        path, records = self._home / target, self._state["instructions"]
        content = home_files.read_file(str(path))
        before, start, rest = content.partition(_BLOCK_START)
        current_text, end, after = rest.partition(_BLOCK_END)
        new_text = home_files.remove_box_block(text.encode() if text else b"")
        new_text = new_text.replace(_BLOCK_START, b"").replace(_BLOCK_END, b"").strip()
        new_text += b"\n" * bool(new_text)
        if (
            start
            and current_text != new_text
            and (not end or _compute_digest(current_text) != records.get(target))
        ):
            if new_text and _compute_digest(new_text) != records.get(target):
                self._report_conflict(target)
            return
        block = _BLOCK_START + new_text + _BLOCK_END if new_text else b""
        new_content = before + block + after if start else block + content
        records[target] = _compute_digest(new_text)
        if not new_text:
            del records[target]
        # A file with only the box's block could shadow the agent's next candidate.
        if start and not home_files.remove_box_block(new_content).strip():
            self._delete_file(path)
        elif new_content != content:
            home_files.replace_file(str(path), new_content)

    def _update_document(self, target: str, entries: Any) -> None:
        if entries is None:
            return
        path, records = self._home / target, self._state["documents"]
        runnable_entries = [entry for entry in entries if self._check_requirements(target, entry)]
        content = home_files.read_file(str(path))
        document = documents.parse_document(path, content)
        previous_entries = records.get(target, []) if content else []
        merge = documents.Merge(document, previous_entries, runnable_entries)
        if merge.has_changed:
            if document:
                home_files.replace_file(
                    str(path), documents.format_document(path, document, content)
                )
            else:
                self._delete_file(path)
        records[target] = merge.imported_entries
        if not merge.imported_entries:
            del records[target]
        if merge.conflicts:
            self._watched_paths.append(str(path))
            self._notes.append(
                f"Kept the box's own {', '.join(merge.conflicts)} in ~/{target}. Delete that file"
                " there to get the host's."
            )

    def _check_requirements(self, target: str, entry: dict[str, Any]) -> bool:
        missing_names = [name for name in entry["requires"] if not has_requirement(name)]
        self._missing_requirements.update(missing_names)
        for name in missing_names:
            fix = "Add it to CLIDE_IMPORT" if name.startswith(str(self._home)) else "Install it"
            self._notes.append(
                f"Left out {'.'.join(entry['keys'])} of ~/{target}: the box has no {name}. {fix}"
                " to enable that."
            )
        return not missing_names

    def _require_in_home(self, path: Path) -> Path:
        """A symlink in the home may lead to the project, which the import must not change."""
        if not path.parent.resolve().is_relative_to(self._home.resolve()):
            raise OSError(0, "A symlink points outside the home directory")
        return path

    def _delete_file(self, path: Path) -> None:
        self._require_in_home(path).unlink(missing_ok=True)
        with suppress(OSError):
            os.removedirs(path.parent)  # Stops at the home, which holds the state directory.

    def _save_state(self, version: str) -> None:
        notes_path = self._home / import_layout.NOTES_FILE
        previous_notes = home_files.read_file(str(notes_path)).decode(errors="replace").splitlines()
        notes = list(dict.fromkeys(map(escape_text, self._notes)))
        for note in notes:
            if note not in previous_notes:
                print(f"clide: {note}", file=sys.stderr)
        stamp = {
            "version": version,
            "missing_requirements": sorted(self._missing_requirements),
            "watched_paths": self._watched_paths,
        }
        texts = {
            "state.json": json.dumps(self._state),
            notes_path.name: "".join(f"{note}\n" for note in notes),
            STAMP_NAME: json.dumps(stamp),
            import_layout.VERSION_NAME: version,  # For bash, which cannot parse the stamp.
        }
        for name, text in texts.items():
            write_atomically(self._state_directory / name, text.encode(), 0o600)


def _compute_digest(content: bytes) -> str:
    return sha256(content).hexdigest()
