"""Copies files and directories into the export, with paths translated and credentials removed."""

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path, PurePosixPath

from clide.host.cli.imports import approvals, credentials
from clide.host.cli.imports.credentials import TextKind
from clide.host.cli.imports.host_files import HostFiles, RejectedFileError
from clide.host.cli.imports.path_mapping import PathMapping
from clide.host.cli.imports.refresh import PathVersion
from clide.lib.secret_files import formats
from clide.lib.secret_files.formats import FileFormat
from clide.runtime.import_layout import HOME_MARKER, SHELL_DIRECTORY
from clide.util.atomic_files import write_atomically
from clide.util.errors import escape_text

MAX_FILE_BYTES, MAX_TOTAL_BYTES, MAX_PATH_COUNT = 5 << 20, 200 << 20, 20_000
_MAX_DIRECTORY_DEPTH, _MAX_INCLUDE_DEPTH = 20, 5
_MAX_NAMED_PATH_COUNT = 3
# `.system` holds the skills that Codex installs itself.
_IGNORED_NAMES = (".git", ".DS_Store", ".in_use", ".orphaned_at", ".system", "__pycache__")
_DEPENDENCY_NAMES = ("node_modules", ".venv", "venv")
_MEDIA_SUFFIXES = (
    ".gif", ".ico", ".jpeg", ".jpg", ".mp3", ".ogg", ".otf", ".pdf", ".png", ".ttf", ".wasm",
    ".wav", ".webp", ".woff", ".woff2",
)  # fmt: skip
_PROSE_SUFFIXES = (".md", ".mdc", ".mdx", ".markdown", ".rst", ".txt")
_LINKED_SUFFIXES = (".md", ".toml", ".sh", ".py", ".js")
_DATA_NAME = re.compile(
    r"\.[^.]+|config|(?!.*lock).*\.(?:json|ya?ml|ini|cfg|conf|properties)|config\.toml"
)
_SERVER_FILE_NAME = re.compile(r"\.?mcp\.json|gemini-extension\.json")
_CODE = re.compile(r"(?ms)^ *```.*?^ *```|`[^`\n]*`")
_INCLUDE = re.compile(r"(?<!\S)@((?:\\ |[^\s#])+)")

# By real path and kind: the file's version, its copy's digest and size, and whether it is redacted.
ScanCache = dict[tuple[str, int], tuple[PathVersion, str, int, bool]]


def decode_text(content: bytes) -> str | None:
    """Return None for a binary file. Bytes that are not UTF-8 survive a round trip."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if is_utf16:
        text = content.decode("utf-16", "replace")
    else:
        text = content.decode("utf-8-sig", "surrogateescape")
    return None if "\0" in text else text


class FileExport:
    """`excluded_targets` are skipped silently, and `protected_targets` with a report."""

    def __init__(
        self,
        host: HostFiles,
        mapping: PathMapping,
        blob_directory: Path,
        *,
        known_keys: Collection[str],
        excluded_targets: Collection[str],
        protected_targets: Collection[str],
        previous_cache: ScanCache,
    ) -> None:
        self.host, self.mapping, self.known_keys = host, mapping, known_keys
        self._blob_directory, self._previous_cache = blob_directory, previous_cache
        self._excluded_targets, self._protected_targets = excluded_targets, protected_targets
        self.files: dict[str, tuple[str, bool]] = {}
        self.cache: ScanCache = {}
        self._paths_by_message: defaultdict[str, dict[Path, None]] = defaultdict(dict)
        self._total_bytes = self._path_count = 0

    def is_excluded(self, target: str) -> bool:
        return _is_within_any(target, self._excluded_targets)

    def list_notes(self) -> Iterator[str]:
        for message, paths in self._paths_by_message.items():
            names = [escape_text(self.mapping.format_path(path)) for path in paths]
            if hidden_count := len(names[_MAX_NAMED_PATH_COUNT:]):
                names[_MAX_NAMED_PATH_COUNT:] = [f"and {hidden_count} more"]
            yield message.replace("{}", ", ".join(names), 1)

    @contextmanager
    def report_rejection(self, path: Path) -> Iterator[None]:
        try:
            yield
        except RejectedFileError as error:
            self._paths_by_message[f"Left out {{}}: {error}"][path] = None

    def add_path(
        self, path: Path, target: str, *, referrer: Path | None = None, is_plugin: bool = False
    ) -> bool:
        """Copy a file or a directory, which the real path `referrer` names. Return its success."""
        with self.report_rejection(path):
            real_path = self.host.resolve_path(path)
            if referrer:
                self.host.require_referable(real_path, referrer)
            if os.path.exists(real_path) and not self.is_excluded(target):
                self._add_entry(path, real_path, target, [], is_plugin=is_plugin)
                return True
        return False

    def add_content(self, target: str, content: bytes) -> None:
        self.files[target] = self._write_blob(content), False

    def read_instructions(self, path: Path, target: str) -> str | None:
        """Return the file's text for the box, and copy the files that it `@`-imports."""
        with self.report_rejection(path):
            real_path = self.host.resolve_path(path)
            if os.path.exists(real_path) and not self.is_excluded(target):
                text = self._read_prose(path, real_path, target, 0)
                return text.replace("\r\n", "\n").encode(errors="replace").decode()
        return None

    def _read_prose(self, path: Path, real_path: Path, target: str, depth: int) -> str:
        _require_no_credential_name(path, real_path)
        if (text := decode_text(self.host.read_file(real_path, MAX_FILE_BYTES))) is None:
            raise RejectedFileError("it is not text.")
        for reference in dict.fromkeys(_INCLUDE.findall(_CODE.sub("", text))):
            name = self.mapping.expand_home(reference.replace("\\ ", " ").rstrip(".,;:)"))
            if depth < _MAX_INCLUDE_DEPTH and (
                box_path := self._add_include(name, path, real_path, target, depth)
            ):
                text = text.replace(f"@{reference}", f"@{box_path}")
        text, is_redacted = self._convert_text(text, TextKind.PROSE)
        self._report_redaction(path, is_redacted)
        return text

    def _add_include(
        self, name: str, path: Path, real_path: Path, referrer_target: str, depth: int
    ) -> str | None:
        """Return the reference to write in place of `name`, if that would not find the copy."""
        # Some agents resolve a relative path from the symlink, and others from its target.
        candidates = [Path(os.path.normpath(base.parent / name)) for base in (path, real_path)]
        for candidate in candidates:
            self.host.watch_path(candidate)
        included = next(filter(os.path.lexists, candidates), None)
        if not included or not (target := self.mapping.get_target(included)):
            return None
        beside_referrer = os.path.normpath(PurePosixPath(referrer_target).parent / name)
        if not (os.path.isabs(name) or name.startswith("..")):
            target = Path(beside_referrer).as_posix()
        with self.report_rejection(included):
            real_included = self.host.resolve_path(included)
            self.host.require_referable(real_included, real_path)
            if real_included.suffix.lower() not in _PROSE_SUFFIXES:
                raise RejectedFileError(
                    "only Markdown and .txt files are `@`-imported. Add it to CLIDE_IMPORT."
                )
            if target not in self.files and not self.is_excluded(target):
                self._require_capacity(target)
                self.add_content(target, b"")  # Ends a cycle of imports.
                text = self._read_prose(included, real_included, target, depth + 1)
                self.add_content(target, content := text.encode(errors="surrogateescape"))
                self._total_bytes += len(content)
            if Path(beside_referrer).as_posix() != target:
                return f"{HOME_MARKER}/{target}".replace(" ", "\\ ")
        return None

    def _add_entry(
        self, path: Path, real_path: Path, target: str, ancestors: list[Path], *, is_plugin: bool
    ) -> None:
        """`ancestors` holds the real paths of the directories above, from the copied root down."""
        self._require_capacity(target)
        if not real_path.is_dir():
            self._add_file(path, real_path, target, is_plugin=is_plugin)
            return
        if self.host.contains_private_path(real_path):
            raise RejectedFileError("it contains credentials. Name a directory further down.")
        if real_path in ancestors or len(ancestors) > _MAX_DIRECTORY_DEPTH:
            raise RejectedFileError(f"it is nested more than {_MAX_DIRECTORY_DEPTH} levels deep.")
        try:
            names = sorted(set(os.listdir(real_path)).difference(_IGNORED_NAMES))
        except OSError as error:
            raise RejectedFileError(f"it cannot be read ({error.strerror}).") from None
        ancestors = [*ancestors, real_path]
        for name in names:
            if self.is_excluded(f"{target}/{name}"):
                continue
            with self.report_rejection(path / name):
                self._require_capacity(f"{target}/{name}", count=0)
                if name in _DEPENDENCY_NAMES:
                    raise RejectedFileError("it is built for the host. Install it in the box.")
                real_child = self.host.resolve_path(real_path / name)
                if os.path.exists(real_child):
                    _require_related_target(path / name, real_child, ancestors, is_plugin)
                    self._add_entry(
                        path / name, real_child, f"{target}/{name}", ancestors, is_plugin=is_plugin
                    )

    def _require_capacity(self, target: str, count: int = 1) -> None:
        self._path_count += count
        if self._path_count > MAX_PATH_COUNT or self._total_bytes > MAX_TOTAL_BYTES:
            raise RejectedFileError(
                f"the import is over {MAX_PATH_COUNT} paths or {MAX_TOTAL_BYTES >> 20} MiB."
                " Skip something with !PATH in CLIDE_IMPORT."
            )
        if target in self._protected_targets:
            raise RejectedFileError("the box manages that path, and imports what is safe in it.")

    def _add_file(self, path: Path, real_path: Path, target: str, *, is_plugin: bool) -> None:
        _require_no_credential_name(path, real_path)
        if is_plugin and not _SERVER_FILE_NAME.fullmatch(path.name):
            kind = TextKind.PLUGIN
        else:
            kind = TextKind.DATA if _DATA_NAME.fullmatch(path.name) else TextKind.PROSE
        key, version = (str(real_path), kind.value), self.host.watch_path(real_path)
        entry = self.cache.get(key) or self._previous_cache.get(key)
        if not entry or entry[0] != version or not (self._blob_directory / entry[1]).exists():
            content, is_redacted = self._convert_file(real_path, target, kind)
            entry = version, self._write_blob(content), len(content), is_redacted
        self.cache[key] = entry
        self._total_bytes += entry[2]
        self._report_redaction(path, entry[3])
        self.files.setdefault(target, (entry[1], os.access(real_path, os.X_OK)))

    def _convert_file(self, real_path: Path, target: str, kind: TextKind) -> tuple[bytes, bool]:
        content = self.host.read_file(real_path, MAX_FILE_BYTES)
        if real_path.suffix.lower() in _MEDIA_SUFFIXES and b"\0" in content:
            return content, False
        if (text := decode_text(content)) is None:
            raise RejectedFileError("a binary file cannot be checked for credentials.")
        if text.startswith("#!") or target.startswith(SHELL_DIRECTORY):
            text = text.replace("\r\n", "\n")
        text, is_redacted = self._convert_text(text, kind)
        text = approvals.remove_approvals(PurePosixPath(target).name, text)
        return text.encode(errors="surrogateescape"), is_redacted

    def _convert_text(self, text: str, kind: TextKind) -> tuple[str, bool]:
        if credentials.PRIVATE_KEY.search(text):
            raise RejectedFileError("it contains a private key.")
        # Published files name no path of this user, though they may name /root or /home/user.
        text = text if kind is TextKind.PLUGIN else self.mapping.translate_text(text)
        redacted_text = credentials.remove_credentials(text, kind, self.known_keys)
        return redacted_text, redacted_text != text

    def _report_redaction(self, path: Path, is_redacted: bool) -> None:
        if is_redacted:
            message = (
                f"Replaced what looks like a credential in {{}} by {credentials.REPLACEMENT}."
                " To use one, read it from a variable, and add that to CLIDE_BROKERED_KEYS."
            )
            self._paths_by_message[message][path] = None

    def _write_blob(self, content: bytes) -> str:
        digest = sha256(content).hexdigest()
        if not (path := self._blob_directory / digest).exists():
            write_atomically(path, content, 0o644, ignore_umask=True)
        return digest


def _is_within_any(target: str, directories: Collection[str]) -> bool:
    return any(f"{target}/".startswith(f"{directory}/") for directory in directories)


def _require_no_credential_name(path: Path, real_path: Path) -> None:
    for candidate in (path, real_path):
        name = "/".join(candidate.parts[-2:])
        file_format = formats.detect_format(name)
        if file_format not in (None, FileFormat.PRIVATE_KEY) and not formats.is_sample(name):
            raise RejectedFileError(
                "such a file holds credentials. Add its keys to CLIDE_BROKERED_KEYS."
            )


def _require_related_target(
    path: Path, real_path: Path, ancestors: list[Path], is_plugin: bool
) -> None:
    """A downloaded skill or plugin can contain a symlink to any of the user's files.

    The user's own links mirror a tree, as stow's do, or name one skill, prompt or script.
    """
    if any(real_path.is_relative_to(directory) for directory in ancestors):
        return
    depth = len(ancestors)
    is_mirrored = real_path.parts[-depth - 1 :] == path.parts[-depth - 1 :]
    is_skill = real_path.name == "SKILL.md" or os.path.exists(real_path / "SKILL.md")
    is_single_file = depth == 1 and real_path.suffix == path.suffix in _LINKED_SUFFIXES
    # Home Manager's targets are there, and every user can read them.
    is_public = real_path.is_relative_to("/nix/store")
    if is_plugin or not (is_mirrored or is_skill or is_single_file or is_public):
        raise RejectedFileError("it links to an unrelated path. Replace the link by a copy.")
