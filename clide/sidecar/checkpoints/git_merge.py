"""Computes a repository's refs after an undo, such that no commit becomes unreachable.

A ref in the checkpoint is reset to its value there, and a backup ref keeps its current value. Refs,
stashes and reflog entries that were added since are retained.
"""

import itertools
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from clide.lib.checkpoints.manifest import iter_ancestors
from clide.sidecar.checkpoints.git_refs import RefState, get_reflog_object_id, get_symbolic_target

BRANCH_PREFIX = b"refs/heads/"
TAG_PREFIX = b"refs/tags/"
REMOTE_PREFIX = b"refs/remotes/"
STASH = b"refs/stash"
_BACKUP_NAMESPACE = b"before-undo"
# If retained, these would continue to alter git's output or behaviour.
_STATE_PREFIXES = (b"refs/replace/", b"refs/bisect/", b"refs/rewritten/")


@dataclass
class MergedRefs(RefState):
    # For each ref that undo resets or deletes, the name of its backup if it needs one.
    backups: dict[bytes, bytes | None] = field(default_factory=dict)


def merge_refs(
    base: RefState,
    current: RefState,
    retained_worktrees: Collection[bytes],
    is_reachable: Callable[[bytes, Collection[bytes]], bool],
) -> MergedRefs:
    """`retained_worktrees` are paths such as `worktrees/NAME`. They and their branches stay."""
    merged = MergedRefs(dict(base.refs))
    retained_branches = {
        get_symbolic_target(current.refs.get(worktree + b"/HEAD"))
        for worktree in retained_worktrees
    }
    retained_prefixes = (REMOTE_PREFIX, *(worktree + b"/" for worktree in retained_worktrees))
    base_directories = {parent for name in base.refs for parent in list(iter_ancestors(name))[1:]}
    unborn_branch = get_symbolic_target(base.refs.get(b"HEAD"))
    for name, value in current.refs.items():
        if value == base.refs.get(name) or name == STASH:
            continue
        is_new = name not in base.refs
        has_name_conflict = name in base_directories or (
            is_new and not base.refs.keys().isdisjoint(iter_ancestors(name))
        )
        is_retained = (name in retained_branches or name.startswith(retained_prefixes)) or (
            is_new
            and name.startswith(b"refs/")
            and name != unborn_branch
            and not name.startswith(_STATE_PREFIXES)
        )
        if is_retained and not has_name_conflict:
            merged.refs[name] = value
        else:
            merged.backups[name] = None
    _merge_reflogs(base, current, merged)
    _add_backup_refs(current, merged, is_reachable)
    _match_heads_to_work_trees(base, merged, retained_worktrees)
    _log_ref_updates(current, merged)
    return merged


def _match_heads_to_work_trees(
    base: RefState, merged: MergedRefs, retained_worktrees: Collection[bytes]
) -> None:
    """Make each HEAD resolve to the commit that its index and its files are based on."""
    for name, value in merged.refs.items():
        if name.startswith(b"refs/") or not (branch := get_symbolic_target(value)):
            continue
        if name.removesuffix(b"/HEAD") in retained_worktrees:
            if backup_name := merged.backups.get(branch):
                merged.refs[name] = b"ref: " + backup_name
        elif (commit_id := base.resolve_ref(name)) and merged.resolve_ref(name) != commit_id:
            merged.refs[name] = commit_id


def _merge_reflogs(base: RefState, current: RefState, merged: MergedRefs) -> None:
    """Entries are compared without their old object id, which `git stash drop` rewrites."""
    for name in base.reflogs.keys() | current.reflogs.keys():
        lines = base.reflogs.get(name, [])
        base_entries = {line.partition(b" ")[2] for line in lines}
        merged.reflogs[name] = lines + [
            line
            for line in current.reflogs.get(name, [])
            if line.partition(b" ")[2] not in base_entries
        ]
    if stashes := merged.reflogs.get(STASH):
        merged.refs[STASH] = get_reflog_object_id(stashes[-1])
    if STASH in current.refs and current.refs[STASH] not in map(
        get_reflog_object_id, stashes or ()
    ):
        if STASH not in merged.refs:
            merged.refs[STASH] = current.refs[STASH]
        elif merged.refs[STASH] != current.refs[STASH]:
            merged.backups[STASH] = None


def _add_backup_refs(
    current: RefState, merged: MergedRefs, is_reachable: Callable[[bytes, Collection[bytes]], bool]
) -> None:
    namespace = _find_unused_namespace({*current.refs, *merged.refs})
    # Branches come first, so that a detached HEAD on one of them needs no backup.
    for name in sorted(merged.backups, key=lambda name: not name.startswith(BRANCH_PREFIX)):
        value = current.refs[name]
        if get_symbolic_target(value):
            continue
        is_branch, is_deleted = name.startswith(BRANCH_PREFIX), name not in merged.refs
        if is_branch or not name.startswith(b"refs/"):
            tips = [
                tip
                for tip_name, tip in merged.refs.items()
                if tip_name.startswith((BRANCH_PREFIX, TAG_PREFIX)) and not get_symbolic_target(tip)
            ]
            if not (is_branch and is_deleted) and is_reachable(value, tips):
                continue
            suffix = name.removeprefix(BRANCH_PREFIX) if is_branch else b"detached/" + name
            backup_name = b"%s%s/%s" % (BRANCH_PREFIX, namespace, suffix)
        else:
            backup_name = b"refs/%s/%s" % (namespace, name.removeprefix(b"refs/"))
        merged.backups[name], merged.refs[backup_name] = backup_name, value
        if is_deleted and name in merged.reflogs and name.startswith(b"refs/"):
            merged.reflogs[backup_name] = merged.reflogs.pop(name)


def _find_unused_namespace(ref_names: Collection[bytes]) -> bytes:
    used = {
        name.removeprefix(BRANCH_PREFIX).removeprefix(b"refs/").split(b"/")[0] for name in ref_names
    }
    numbered = (b"%s-%d" % (_BACKUP_NAMESPACE, number) for number in itertools.count(2))
    return next(name for name in itertools.chain([_BACKUP_NAMESPACE], numbered) if name not in used)


def _log_ref_updates(current: RefState, merged: MergedRefs) -> None:
    """As git does, so that `HEAD@{1}` is the commit from before the undo."""
    for name, lines in merged.reflogs.items():
        old_id, new_id = current.resolve_ref(name), merged.resolve_ref(name)
        if old_id and new_id and old_id != new_id and name != STASH:
            entry = b"%s %s clide <clide@localhost> %d +0000\tclide undo"
            lines.append(entry % (old_id, new_id, time.time()))
