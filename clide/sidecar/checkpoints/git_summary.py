"""Summarizes the effect of an undo on a repository's refs, for its preview and its outcome."""

import os

from clide.ipc.checkpoint_results import RefSummary
from clide.sidecar.checkpoints.git_merge import (
    BRANCH_PREFIX,
    REMOTE_PREFIX,
    STASH,
    TAG_PREFIX,
    MergedRefs,
)
from clide.sidecar.checkpoints.git_objects import ObjectDatabase
from clide.sidecar.checkpoints.git_refs import RefState, get_symbolic_target

_MAX_COMMIT_COUNT = 1000
_MAX_LISTED_COMMIT_COUNT = 10


def summarize_refs(
    base: RefState, current: RefState, merged: MergedRefs, objects: ObjectDatabase
) -> RefSummary:
    def list_tips(state: RefState, *excluded_prefixes: bytes) -> set[bytes]:
        return {
            value
            for name, value in state.refs.items()
            if not (get_symbolic_target(value) or name.startswith(excluded_prefixes))
        }

    def describe_head(state: RefState) -> str:
        value = state.refs.get(b"HEAD", b"nothing")
        return (
            _describe_ref(name)
            if (name := get_symbolic_target(value))
            else f"commit {value[:7].decode()}"
        )

    base_tips = list_tips(base)
    current_tips = list_tips(current, REMOTE_PREFIX, STASH, b"refs/notes/") - base_tips
    commits = objects.list_commits(current_tips, base_tips, _MAX_COMMIT_COUNT)
    visible_prefixes = (BRANCH_PREFIX, TAG_PREFIX)
    reset_names = [n for n, backup in merged.backups.items() if backup or n.startswith(b"refs/")]
    stash_counts = [len(state.reflogs.get(STASH, ())) for state in (base, current, merged)]
    return {
        "commits": [
            {"id": commit.id, "author": commit.author, "subject": commit.subject}
            for commit in commits[:_MAX_LISTED_COMMIT_COUNT]
        ],
        "commit_count": len(commits),
        "is_commit_count_capped": len(commits) == _MAX_COMMIT_COUNT,
        "reset": [
            {
                "ref": _describe_ref(name),
                "from": current.refs[name][:7].decode(errors="replace"),
                "to": merged.refs.get(name, b"")[:7].decode(errors="replace"),
                "backup": _describe_ref(backup) if backup else None,
            }
            for name in sorted(reset_names)
            for backup in [merged.backups[name]]
        ],
        "retained": [
            _describe_ref(name)
            for name, value in sorted(current.refs.items())
            if name.startswith(visible_prefixes) and merged.refs.get(name) == value
            if base.refs.get(name) != value
        ],
        "restored": [
            _describe_ref(name)
            for name in sorted(base.refs.keys() - current.refs.keys())
            if name.startswith(visible_prefixes)
        ],
        "retained_stash_count": stash_counts[2] - stash_counts[0],
        "restored_stash_count": stash_counts[2] - stash_counts[1],
        "checkout": describe_head(merged)
        if current.refs.get(b"HEAD") != merged.refs.get(b"HEAD")
        else None,
    }


def _describe_ref(name: bytes) -> str:
    for prefix, kind in ((BRANCH_PREFIX, "branch"), (TAG_PREFIX, "tag")):
        if name.startswith(prefix):
            return f"{kind} {os.fsdecode(name.removeprefix(prefix))}"
    return os.fsdecode(name)
