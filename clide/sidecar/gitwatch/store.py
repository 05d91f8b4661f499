"""The watcher's persistent state: trusted files and settings, findings and the trusted interval."""

import hashlib
import json
import os
import time
from pathlib import Path

import msgspec
from msgspec import Struct, field

from clide.lib.git.config_syntax import Setting
from clide.lib.workspace.tree import File, Version
from clide.util.atomic_files import write_durably

FORMAT_VERSION = 1
MAX_FINDING_COUNT = 500
MAX_FINDINGS_BYTES = 32 << 20
MAX_VERSION_COUNT = 20


# Field names, or their `name=`, are the keys of the stored format.
class TrustRecord(Struct):
    """The user's trusted versions and settings at one path, and which are expected there now."""

    versions: list[Version] = []
    current: Version | None = None
    settings: list[Setting] = []
    active: list[Setting] = []
    # True if the record was copied here when a directory was renamed.
    is_copy: bool = False


class Finding(Struct):
    path: str
    description: str = field(name="what")
    # What `trust` restores: a whole file, or only the quarantined settings or commands.
    version: Version
    size: int
    form: str
    # If trusted content is missing, the root of its repository.
    missing_from: str | None = field(default=None, name="lost_from")
    time: float = 0
    # The digest of the file that contained the settings or commands.
    source_digest: str | None = field(default=None, name="taken_from")

    @property
    def id(self) -> str:
        identity = ascii((self.path, self.version[:2], self.missing_from is None))
        return hashlib.sha256(identity.encode()).hexdigest()[:12]


class TrustedInterval(Struct):
    """A period with no agent: from a full scan after the box stops, until a run or an undo."""

    box_start_time: float = field(name="after_run")
    undo_time: float = field(name="after_undo")
    start_time: float = field(name="since")
    end_time: float | None = field(default=None, name="until")


class WatcherState(Struct):
    version: int = FORMAT_VERSION
    trust_records: dict[str, TrustRecord] = field(default_factory=dict, name="own")
    findings: dict[str, Finding] = {}
    unlisted_count: int = field(default=0, name="unlisted")
    trusted_interval: TrustedInterval | None = field(default=None, name="calm")


class WatcherStore:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._state_path = directory / "state.json"
        self._contents_directory = directory / "contents"
        self._contents_directory.mkdir(exist_ok=True)
        self.is_new = not self._state_path.exists()
        self.is_corrupt = False
        self.state = WatcherState() if self.is_new else self._load_state()
        self._unsaved_contents: dict[str, bytes] = {}
        self.is_dirty = False

    def get_record(self, path: str) -> TrustRecord:
        return self.state.trust_records.get(path) or TrustRecord()

    def trust_file(self, path: str, file: File) -> None:
        record = self.edit_record(path)
        others = [version for version in record.versions if version != file.version]
        record.versions, record.current = [*others, file.version][-MAX_VERSION_COUNT:], file.version
        self._unsaved_contents[file.version.digest] = file.content

    def trust_settings(self, path: str, settings: list[Setting]) -> None:
        record = self.edit_record(path)
        record.settings = list(dict.fromkeys(record.settings + settings))

    def edit_record(self, path: str) -> TrustRecord:
        self.is_dirty = True
        return self.state.trust_records.setdefault(path, TrustRecord())

    def handle_rename(self, old_path: str, new_path: str) -> None:
        """Copy the records to `new_path`. `old_path` stays trusted, in case of an undo."""
        for path in [path for path in self.state.trust_records if path.startswith(old_path + "/")]:
            record = (
                self.state.trust_records.pop(path)
                if self.state.trust_records[path].is_copy
                else self.state.trust_records[path]
            )
            moved_path = new_path + path.removeprefix(old_path)
            existing = self.state.trust_records.get(moved_path) or TrustRecord(is_copy=True)
            others = [version for version in existing.versions if version not in record.versions]
            self.state.trust_records[moved_path] = msgspec.structs.replace(
                record,
                versions=[*others, *record.versions][-MAX_VERSION_COUNT:],
                settings=list(dict.fromkeys(existing.settings + record.settings)),
                is_copy=existing.is_copy,
            )
            self.is_dirty = True

    def read_version(self, version: Version) -> File:
        content = self._unsaved_contents.get(version.digest)
        if content is None:
            content = (self._contents_directory / version.digest).read_bytes()
        return File(version.kind, content, version.mode)

    def add_finding(self, finding: Finding, content: bytes) -> None:
        """At the limits no finding is evicted, and missing trusted content is always listed."""
        findings = self.state.findings
        if finding.id in findings:
            return
        self.is_dirty = True
        total_bytes = finding.size + sum(listed.size for listed in findings.values())
        if finding.missing_from is None and (
            len(findings) >= MAX_FINDING_COUNT or total_bytes > MAX_FINDINGS_BYTES
        ):
            self.state.unlisted_count += 1
            return
        finding.time = time.time()
        findings[finding.id] = finding
        self._unsaved_contents[finding.version.digest] = content

    def remove_finding(self, finding_id: str) -> None:
        del self.state.findings[finding_id]
        self.is_dirty = True

    def save_state(self) -> None:
        if not self.is_dirty:
            return
        referenced = {
            version.digest
            for record in self.state.trust_records.values()
            for version in record.versions
        }
        referenced |= {finding.version.digest for finding in self.state.findings.values()}
        stored = set(os.listdir(self._contents_directory))
        for digest in (referenced - stored) & self._unsaved_contents.keys():
            write_durably(self._contents_directory / digest, self._unsaved_contents[digest])
        # The standard encoder, because paths need not be valid UTF-8.
        write_durably(self._state_path, json.dumps(msgspec.to_builtins(self.state)).encode())
        self._unsaved_contents, self.is_dirty = {}, False
        if not self.is_corrupt:
            for digest in stored - referenced:
                (self._contents_directory / digest).unlink()

    def _load_state(self) -> WatcherState:
        """If the state is invalid, nothing is trusted: all is quarantined, and nothing is lost."""
        try:
            state = msgspec.convert(json.loads(self._state_path.read_bytes()), WatcherState)
        except (ValueError, msgspec.ValidationError):
            state = WatcherState(version=0)
        self.is_corrupt = state.version != FORMAT_VERSION
        return WatcherState() if self.is_corrupt else state
