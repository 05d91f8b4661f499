"""Parses a repository's refs and reflogs, as gitrepository-layout(5) describes them."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

_OBJECT_ID = rb"[0-9a-f]{40}(?:[0-9a-f]{24})?"
# Relative to the git directory. A linked worktree has its own HEAD and some refs.
_REF_NAME = re.compile(
    rb"(?:worktrees/[^/]+/)?(?:HEAD|MERGE_AUTOSTASH|rebase-(?:merge|apply)/autostash"
    rb"|refs(?:/[^./\0- ~^:?*\[\\\x7f][^/\0- ~^:?*\[\\\x7f]{0,254}(?<!\.lock))+)"
)
_REF_VALUE = re.compile(_OBJECT_ID + rb"|ref: refs/\S+")
_REFLOG_PATH = re.compile(rb"(worktrees/[^/]+/)?logs/(HEAD|refs/.+)")
_REFLOG_LINE = re.compile(rb"%s %s .*" % (_OBJECT_ID, _OBJECT_ID), re.DOTALL)
_SYMBOLIC_PREFIX = b"ref: "


@dataclass
class RefState:
    """Both are keyed by ref name. A value is an object id, or `ref: NAME`."""

    refs: dict[bytes, bytes] = field(default_factory=dict)
    reflogs: dict[bytes, list[bytes]] = field(default_factory=dict)

    @classmethod
    def from_files(cls, files: Mapping[bytes, bytes]) -> "RefState":
        """`files` maps paths in the git directory to contents. Malformed lines are ignored."""
        state = cls()
        packed_lines = files.get(b"packed-refs", b"").split(b"\n")
        pairs = [
            (name, value) for value, _, name in (line.partition(b" ") for line in packed_lines)
        ]
        pairs = [(name, value) for name, value in pairs if name.startswith(b"refs/")]
        for path, content in files.items():
            if match := _REFLOG_PATH.fullmatch(path):
                lines = list(filter(_REFLOG_LINE.fullmatch, content.split(b"\n")))
                state.reflogs[(match[1] or b"") + match[2]] = lines
            else:
                pairs.append((path, content.strip()))
        for name, value in pairs:
            if _REF_NAME.fullmatch(name) and _REF_VALUE.fullmatch(value):
                state.refs[name] = value
        return state

    def resolve_ref(self, name: bytes) -> bytes | None:
        value = self.refs.get(get_symbolic_target(self.refs.get(name)) or name)
        return value if value and not get_symbolic_target(value) else None

    def list_object_ids(self) -> set[bytes]:
        object_ids = {value for value in self.refs.values() if not get_symbolic_target(value)}
        for lines in self.reflogs.values():
            object_ids.update(map(get_reflog_object_id, lines))
        return object_ids


def is_ref_file(path: bytes) -> bool:
    return path == b"packed-refs" or bool(_REF_NAME.fullmatch(path) or _REFLOG_PATH.fullmatch(path))


def get_symbolic_target(value: bytes | None) -> bytes | None:
    is_symbolic = value is not None and value.startswith(_SYMBOLIC_PREFIX)
    return value.removeprefix(_SYMBOLIC_PREFIX) if value and is_symbolic else None


def get_reflog_object_id(line: bytes) -> bytes:
    return line.split(b" ", 2)[1]


def get_reflog_path(name: bytes) -> bytes:
    if name.startswith(b"worktrees/"):
        directory, worktree, ref_name = name.split(b"/", 2)
        return b"/".join((directory, worktree, b"logs", ref_name))
    return b"logs/" + name


def get_id_length(state: RefState) -> int:
    return max(map(len, state.list_object_ids()), default=0)


def drop_dangling_refs(state: RefState, missing_ids: Collection[bytes]) -> None:
    """A ref to a deleted object would make `git gc` and `git log --all` fail."""
    state.refs = {name: value for name, value in state.refs.items() if value not in missing_ids}
    for lines in state.reflogs.values():
        lines[:] = [line for line in lines if get_reflog_object_id(line) not in missing_ids]
