"""Applies an undo plan. It removes only files whose exact content is in undo's own checkpoint."""

import errno
import os
import stat
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from clide.lib.checkpoints.manifest import Entry, format_path, hash_stat, is_within, iter_ancestors
from clide.lib.workspace.descriptors import get_fd_path
from clide.lib.workspace.workspace import Workspace
from clide.sidecar.checkpoints import databases
from clide.sidecar.checkpoints.changes import Change
from clide.sidecar.checkpoints.group_swap import GroupSwap, generate_temp_name
from clide.sidecar.checkpoints.scanner import compute_digest
from clide.sidecar.checkpoints.store import DamagedDataError
from clide.sidecar.checkpoints.stream import StreamReader
from clide.sidecar.checkpoints.undo_plan import (
    REASON_DAMAGED,
    REASON_IN_USE,
    AtomicGroup,
    UndoPlan,
    describe_unrestored_group,
)

_CREATE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW
_REASON_CHANGED = "it changed during the undo"
_REASONS_BY_ERRNO = {
    errno.EEXIST: _REASON_CHANGED,
    errno.ENOTEMPTY: "it holds something that no checkpoint does",
    errno.ENOTDIR: "something that no checkpoint holds is in its way",
    errno.ELOOP: _REASON_CHANGED,
    errno.EINVAL: _REASON_CHANGED,
    errno.EBUSY: "it is a mount",
    errno.ETXTBSY: REASON_IN_USE,
}


def execute_undo(
    plan: UndoPlan, workspace: Workspace, reader: StreamReader, on_progress: Callable[[int], None]
) -> tuple[list[Change], dict[bytes, str]]:
    """Return the changes that were undone, and the other paths with the reason for each."""
    executor = _UndoExecutor(plan, workspace, reader, on_progress)
    executor.apply_changes()
    failed_paths = executor.unrestored.keys() | executor.unrestored_group_paths
    return [
        change for change in plan.changes if change.path not in failed_paths
    ], executor.unrestored


class _UndoExecutor:
    def __init__(
        self,
        plan: UndoPlan,
        workspace: Workspace,
        reader: StreamReader,
        on_progress: Callable[[int], None],
    ) -> None:
        self._plan, self._workspace, self._reader = plan, workspace, reader
        self._on_progress, self._step_count = on_progress, 0
        self.unrestored: dict[bytes, str] = {}
        self.unrestored_group_paths: set[bytes] = set()

    def apply_changes(self) -> None:
        """Restore deleted files before removing added files, unless their names conflict."""
        groups = self._plan.groups
        repositories = [group.repository for group in groups if group.repository]
        backup_paths = {
            parent
            for repository in repositories
            for path in repository.backup_paths
            for parent in iter_ancestors(path)
        }
        backups = [c for c in self._plan.changes if c.path in backup_paths and c.verb == "deleted"]
        self._apply_step(self._restore_directory, [c for c in backups if c.kind == "folder"])
        self._apply_step(self._restore_file, [c for c in backups if c.kind != "folder"])
        applied_paths = {change.path for change in backups}
        changes = [change for change in self._plan.changes if change.path not in applied_paths]

        restored_keys = {
            _normalize_case(change.path)
            for change in changes
            if change.verb in ("deleted", "replaced")
        }
        removals = [change for change in reversed(changes) if change.verb in ("added", "replaced")]
        conflicting_paths = {
            change.path
            for change in removals
            if is_within(_normalize_case(change.path), restored_keys)
        }
        self._apply_step(
            self._remove_entry, [change for change in removals if change.path in conflicting_paths]
        )
        self._apply_step(
            self._restore_directory, [c for c in changes if c.old and c.old.is_directory]
        )

        grouped_paths = {change.path for group in groups for change in group.changes}
        files = [c for c in changes if c.old and not c.old.is_directory]
        files = [change for change in _sort_by_offset(files) if change.path not in grouped_paths]
        object_paths = {c.path for c in files for r in repositories if r.is_object_path(c.path)}
        self._apply_step(self._restore_file, [c for c in files if c.path in object_paths])
        # Before the work tree changes, which makes an editor on the host refresh git's index.
        for group in groups:
            self._apply_group(group, applied_paths, conflicting_paths)
        self._apply_step(self._restore_file, [c for c in files if c.path not in object_paths])
        removals = [c for c in removals if c.kind == "folder" or c.path not in grouped_paths]
        self._apply_step(
            self._remove_entry,
            [change for change in removals if change.path not in conflicting_paths],
        )

    def _apply_step(self, step: Callable[[Change], None], changes: Sequence[Change]) -> None:
        for change in changes:
            self._count_step()
            try:
                if (
                    change.path not in self.unrestored
                    and change.path not in self.unrestored_group_paths
                ):
                    step(change)
            except (OSError, DamagedDataError) as error:
                self.unrestored[change.path] = _describe_error(error)

    def _count_step(self) -> None:
        self._step_count += 1
        self._on_progress(min(self._step_count, len(self._plan.changes)))

    def _apply_group(
        self, group: AtomicGroup, applied_paths: set[bytes], removed_paths: set[bytes]
    ) -> None:
        """`removed_paths` conflicted with other files, and have already been removed."""
        changes = [
            change._replace(new=None) if change.path in removed_paths else change
            for change in group.changes
            if change.path not in applied_paths
        ]
        replacements: dict[bytes, bytes | None] = {}
        swap = GroupSwap(self._workspace, group.path, replacements)
        try:
            self._require_prerequisites(group, swap)
            with ExitStack() as stack:
                for change in _sort_by_offset(changes):
                    self._count_step()
                    swap.current_path = change.path
                    if change.old and not change.old.is_directory:
                        temp_name = generate_temp_name()
                        stack.callback(self._remove_temp_file, change, temp_name)
                        self._write_entry(
                            self._get_parent_fd_and_name(change)[0], temp_name, change.old
                        )
                        replacements[change.path] = temp_name
                    elif change.new and not change.new.is_directory:
                        replacements[change.path] = None
                expected = group.members | {change.path: change.new for change in changes}
                swap.swap_files(partial(self._verify_files, expected, replacements, swap))
        except (OSError, DamagedDataError) as error:
            reason = self.unrestored.get(swap.current_path) or _describe_error(error)
            self.unrestored |= describe_unrestored_group(group, swap.current_path, reason)
            self.unrestored_group_paths.update(change.path for change in group.changes)

    def _require_prerequisites(self, group: AtomicGroup, swap: GroupSwap) -> None:
        own_paths = {change.path for change in group.changes}
        for path in self.unrestored:
            if path in own_paths or (group.repository and group.repository.is_object_path(path)):
                swap.current_path = path
                raise OSError(errno.ECANCELED, f"{format_path(path)} was not restored")

    def _verify_files(
        self,
        expected: dict[bytes, Entry | None],
        replaced_paths: Collection[bytes],
        swap: GroupSwap,
    ) -> None:
        """Raise OSError unless each file matches undo's own checkpoint."""
        for path, entry in expected.items():
            swap.current_path, file_stat = path, self._workspace.get_status(path)
            if databases.is_volatile(path) or (file_stat and stat.S_ISDIR(file_stat.st_mode)):
                continue
            if file_stat is None or entry is None:
                is_unchanged = file_stat is None and (entry is None or entry.is_directory)
            elif path not in replaced_paths and entry.stat_hash == hash_stat(file_stat):
                is_unchanged = True
            else:
                directory_fd = self._workspace.get_parent_fd(path)
                is_unchanged = self._matches_saved_entry(
                    directory_fd, os.path.basename(path), entry
                )
            if not is_unchanged:
                raise OSError(errno.EEXIST, _REASON_CHANGED)

    def _remove_temp_file(self, change: Change, temp_name: bytes) -> None:
        with suppress(OSError):
            os.unlink(temp_name, dir_fd=self._get_parent_fd_and_name(change)[0])

    def _write_entry(self, directory_fd: int, name: bytes, entry: Entry) -> None:
        if not entry.is_file:
            os.symlink(entry.content, name, dir_fd=directory_fd)
            return
        content = self._plan.contents.get(entry.content)
        with open(os.open(name, _CREATE_FLAGS, 0o600, dir_fd=directory_fd), "wb") as file:
            file.writelines(self._reader.read_chunks(entry) if content is None else [content])
            file.flush()
            _set_permissions(file.fileno(), entry)

    def _remove_entry(self, change: Change) -> None:
        assert change.new
        with suppress(FileNotFoundError):
            dir_fd, name = self._get_parent_fd_and_name(change)
            if change.new.is_directory:
                os.rmdir(name, dir_fd=dir_fd)
                self._workspace.final_modes.pop(change.path, None)
            else:
                with self._remove_unchanged_entry(dir_fd, name, change.new):
                    pass

    def _restore_directory(self, change: Change) -> None:
        assert change.old
        if change.verb != "mode":
            dir_fd, name = self._get_parent_fd_and_name(change)
            _remove_if_special(dir_fd, name)
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=dir_fd)
        with self._workspace.open_directory(change.path) as restored_fd:
            _set_permissions(get_fd_path(restored_fd), change.old, extra_mode=stat.S_IRWXU)
        if change.old.mode & stat.S_IRWXU == stat.S_IRWXU:
            self._workspace.final_modes.pop(change.path, None)
        else:
            self._workspace.final_modes[change.path] = change.old.mode

    def _restore_file(self, change: Change) -> None:
        """Rewrite it even for a change of mode: chmod would also affect its other hard links."""
        assert change.old
        dir_fd, name = self._get_parent_fd_and_name(change)
        with self._create_temp_entry(dir_fd, change.old) as temp_name:
            if change.new and change.verb != "replaced":
                with self._remove_unchanged_entry(dir_fd, name, change.new):
                    _publish_temp_file(dir_fd, temp_name, name)
            else:
                _remove_if_special(dir_fd, name)
                _publish_temp_file(dir_fd, temp_name, name)

    def _get_parent_fd_and_name(self, change: Change) -> tuple[int, bytes]:
        return self._workspace.get_parent_fd(change.path, writable=True), os.path.basename(
            change.path
        )

    @contextmanager
    def _create_temp_entry(self, dir_fd: int, entry: Entry) -> Iterator[bytes]:
        temp_name = generate_temp_name()
        try:
            self._write_entry(dir_fd, temp_name, entry)
            yield temp_name
        finally:
            with suppress(OSError):
                os.unlink(temp_name, dir_fd=dir_fd)

    @contextmanager
    def _remove_unchanged_entry(self, dir_fd: int, name: bytes, saved: Entry) -> Iterator[None]:
        """Rename the file first, so that its verification cannot race with a save to its name."""
        temp_name = generate_temp_name()
        try:
            os.rename(name, temp_name, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
        except FileNotFoundError:
            yield
            return
        try:
            if not self._matches_saved_entry(dir_fd, temp_name, saved):
                raise OSError(errno.EEXIST, _REASON_CHANGED)
            yield
        except OSError as error:
            if not _get_mode(dir_fd, name):
                os.rename(temp_name, name, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
                raise
            raise OSError(
                0, f"{_REASON_CHANGED}, and a version is now {temp_name.decode()}"
            ) from error
        os.unlink(temp_name, dir_fd=dir_fd)

    def _matches_saved_entry(self, dir_fd: int, name: bytes, saved: Entry) -> bool:
        if not saved.is_file:
            return os.readlink(name, dir_fd=dir_fd) == saved.content
        with self._workspace.open_file_at(dir_fd, name) as file:
            return compute_digest(file, saved.size + 1) == saved.content


def _publish_temp_file(dir_fd: int, temp_name: bytes, name: bytes) -> None:
    """link(2) never overwrites. Without hard links, as on exFAT, check first and then rename."""
    try:
        os.link(temp_name, name, src_dir_fd=dir_fd, dst_dir_fd=dir_fd, follow_symlinks=False)
    except OSError:
        if _get_mode(dir_fd, name):
            raise OSError(errno.EEXIST, _REASON_CHANGED) from None
        os.rename(temp_name, name, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)


def _normalize_case(path: bytes) -> bytes:
    """Return one key for all the names that macOS, Windows or exFAT treats as equal."""
    return os.fsencode(unicodedata.normalize("NFD", os.fsdecode(path)).casefold())


def _set_permissions(file: int | bytes, entry: Entry, extra_mode: int = 0) -> None:
    for name, acl in (entry.acls or {}).items():
        os.setxattr(file, name, acl)
    # A file system with fixed modes may reject any chmod.
    if stat.S_IMODE(os.stat(file).st_mode) != (mode := stat.S_IMODE(entry.mode) | extra_mode):
        os.chmod(file, mode)


def _remove_if_special(dir_fd: int, name: bytes) -> None:
    if stat.S_IFMT(_get_mode(dir_fd, name)) in (stat.S_IFIFO, stat.S_IFSOCK):
        os.unlink(name, dir_fd=dir_fd)


def _get_mode(dir_fd: int, name: bytes) -> int:
    try:
        return os.lstat(name, dir_fd=dir_fd).st_mode
    except FileNotFoundError:
        return 0


def _sort_by_offset(changes: Sequence[Change]) -> list[Change]:
    """Return `changes` in the order in which the store is fastest to read."""
    return sorted(changes, key=lambda change: change.old.offset if change.old else 0)


def _describe_error(error: OSError | DamagedDataError) -> str:
    if isinstance(error, DamagedDataError):
        return REASON_DAMAGED
    return _REASONS_BY_ERRNO.get(error.errno or 0, str(error.strerror).lower())
