"""Resolves the files that git would execute or load from one directory, and checks each of them."""

import re
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from posixpath import basename, dirname, join, normpath

from clide.lib.git import safety
from clide.lib.git.config_syntax import Setting
from clide.lib.git.safety import is_hook
from clide.lib.workspace.tree import FILE, LINK, NOT_FOUND_ERRORS, File, Tree
from clide.runtime.git_layout import GitLayout
from clide.sidecar.gitwatch import signing
from clide.sidecar.gitwatch.gitfiles import GitfileResolver
from clide.sidecar.gitwatch.path_resolver import AccessObserver, PathResolver, split_path
from clide.sidecar.gitwatch.quarantine import FORM_HOOK, Quarantine
from clide.sidecar.gitwatch.store import WatcherStore

# The same limit as git's.
_MAX_INCLUDE_DEPTH = 10
_HEAD = re.compile(rb"ref:|[0-9a-fA-F]{40}")


def is_repository_root(names: Collection[str]) -> bool:
    """`names` are in lower case, because the host's file system may be case-insensitive."""
    return ".git" in names or _is_git_directory(names)


def _is_git_directory(names: Collection[str]) -> bool:
    return "head" in names and ("commondir" in names or ("objects" in names and "refs" in names))


@dataclass(frozen=True)
class InspectionContext:
    tree: Tree
    store: WatcherStore
    quarantine: Quarantine
    observer: AccessObserver
    layout: GitLayout
    gitfiles: GitfileResolver


class Inspection:
    def __init__(self, context: InspectionContext, repo_root: str) -> None:
        self._context, self._repo_root = context, repo_root
        self._tree, self._quarantine = context.tree, context.quarantine
        self._layout, self._gitfiles = context.layout, context.gitfiles
        self._resolver = PathResolver(
            context.tree, context.layout, context.quarantine, context.observer, repo_root
        )
        self._visited_includes: set[str] = set()
        self.missing_finding_ids: set[str | None] = set()
        self.errors: list[OSError] = []

    def run(self) -> bool:
        """Return whether the directory is still a repository root."""
        markers = {
            name.lower()
            for name in (".git", "HEAD", "objects", "refs", "commondir")
            if self._resolver.get_mode(join(self._repo_root, name))
        }
        if ".git" in markers:
            with self._isolate_errors():
                self._inspect_work_tree()
        if _is_git_directory(markers) and self._has_valid_head():
            self._inspect_git_directory(self._repo_root, self._repo_root)
        return is_repository_root(markers)

    @contextmanager
    def _isolate_errors(self) -> Iterator[None]:
        """Record an error and continue, so that one failing file cannot exempt the others."""
        try:
            yield
        except NOT_FOUND_ERRORS:
            pass
        except OSError as error:
            self.errors.append(error)

    def _has_valid_head(self) -> bool:
        """Without a valid HEAD git ignores the directory, so its `config` is another program's."""
        with self._isolate_errors():
            head = self._resolver.read_file(join(self._repo_root, "HEAD"))
            return head is not None and (head.kind != FILE or bool(_HEAD.match(head.content)))
        return True

    def _inspect_work_tree(self) -> None:
        path = join(self._repo_root, ".git")
        file = self._resolver.read_file(path)
        if (
            file
            and file.kind == LINK
            and self._resolver.is_inside_project(self._repo_root, file.text)
        ):
            resolved_path = self._resolver.resolve_path(self._repo_root, file.text)
        else:
            resolved_path = self._resolver.resolve_path(self._repo_root, ".git")
        if resolved_path is not None and self._resolver.read_file(resolved_path):
            with self._isolate_errors():
                self._gitfiles.repair_moved_gitfile(resolved_path)
            resolved_path = self._resolve_pointer_file(resolved_path, self._repo_root, "gitdir: ")
        # Even without a HEAD: `git init` retains existing hooks and configuration.
        if resolved_path is not None and stat.S_ISDIR(self._resolver.get_mode(resolved_path)):
            self._inspect_git_directory(resolved_path, self._repo_root)
        if self._tree.is_external_git_directory(path):
            if (git_directory := self._gitfiles.project_git_directory) != resolved_path:
                self._inspect_git_directory(git_directory, self._repo_root)
            self._gitfiles.verify_project_gitfile()

    def _resolve_pointer_file(self, path: str, base: str, prefix: str = "") -> str | None:
        def parse_target(text: str) -> str:
            target_path = text.rstrip("\r\n").removeprefix(prefix).partition("\0")[0]
            # `git worktree add` writes an absolute path. The target of a .git file is itself
            # inspected as a repository root.
            for project_root in (
                (self._layout.workspace, self._layout.host_project) if prefix else ()
            ):
                if target_path.startswith(project_root + "/"):
                    return "../" * len(split_path(base)) + target_path.removeprefix(
                        project_root + "/"
                    )
            return target_path

        def is_inside(text: str) -> bool:
            if prefix and self._layout.is_linked:
                return self._gitfiles.resolve_gitfile_target(base, text) is not None
            return self._resolver.is_inside_project(base, parse_target(text))

        subject = "a pointer to a repository outside the project"
        file = self._read_checked_file(
            path, subject, lambda text: not text.startswith(prefix) or is_inside(text)
        )
        if not file or not file.content or not file.text.startswith(prefix):
            return None
        if prefix and (tree_path := self._gitfiles.resolve_gitfile_target(base, file.text)):
            with self._isolate_errors():
                self._gitfiles.update_gitfile(path, file, tree_path)
            if self._layout.is_linked:
                return self._resolver.resolve_path("", f"./{tree_path}")
        return self._resolver.resolve_path(base, parse_target(file.text))

    def _inspect_git_directory(self, git_directory: str, working_directory: str) -> None:
        common_directory: str | None = git_directory
        with self._isolate_errors():
            if (
                path := self._resolver.resolve_path(git_directory, "commondir")
            ) and self._resolver.read_file(path):
                common_directory = self._resolve_pointer_file(path, git_directory)
        settings = self._inspect_config(git_directory, "config.worktree", git_directory)
        # Check its own files too: they take effect as soon as `commondir` is removed.
        for config_directory in dict.fromkeys(
            [git_directory, git_directory if common_directory is None else common_directory]
        ):
            settings += self._inspect_config(
                config_directory, "config", git_directory, config_directory=config_directory
            )
            with self._isolate_errors():
                is_symlink = stat.S_ISLNK(self._resolver.get_mode(join(config_directory, "hooks")))
                self._inspect_hooks_directory(
                    config_directory, "hooks", is_dedicated=not is_symlink
                )
            for legacy_name in ("remotes", "branches"):
                self._inspect_legacy_remotes(config_directory, legacy_name)
        self._inspect_configured_hooks(settings, git_directory, common_directory, working_directory)
        self._inspect_config(git_directory, "sequencer/opts", git_directory)
        with self._isolate_errors():
            self._inspect_rebase(git_directory)

    def _inspect_configured_hooks(
        self,
        settings: list[Setting],
        git_directory: str,
        common_directory: str | None,
        working_directory: str,
    ) -> None:
        base_directories: set[str | None] = {working_directory}
        for key, value in settings:
            if key == "core.worktree" and value:
                with self._isolate_errors():
                    base_directories.add(self._resolver.resolve_path(git_directory, value))
                    if self._layout.is_linked and (
                        path := self._gitfiles.resolve_path(git_directory, value)
                    ):
                        base_directories.add(self._resolver.resolve_path("", f"./{path}"))
        for key, value in settings:
            for base in base_directories if key == "core.hookspath" and value else ():
                if base is None or value is None:
                    continue
                main_path = normpath(join(dirname(common_directory or ""), value))
                # Husky's stubs are in _, and each runs the script of its name in the parent
                # directory.
                is_husky = basename(main_path) == "_"
                self._inspect_hooks_directory(
                    base, value, is_dedicated=is_husky, main_path=main_path
                )
                if is_husky:
                    self._inspect_hooks_directory(
                        base, dirname(normpath(value)), main_path=dirname(main_path)
                    )

    def _inspect_config(
        self,
        base: str,
        name: str,
        git_directory: str,
        config_directory: str | None = None,
        depth: int = 0,
    ) -> list[Setting]:
        def is_safe(setting: Setting) -> bool:
            if setting.key == "core.worktree":
                return self._is_safe_work_tree(
                    config_directory or git_directory, setting.value or ""
                )
            active = self._context.store.get_record(join(base, name)).active
            is_project_config = (config_directory or git_directory) == ".git"
            if signing.overrides_signing(setting, active, is_project_config=is_project_config):
                return False
            return safety.is_safe_setting(setting)

        settings: list[Setting] = []
        with self._isolate_errors():
            path = self._resolver.resolve_path(base, name)
            if path is None or path in self._visited_includes or depth > _MAX_INCLUDE_DEPTH:
                return []
            file = self._resolver.read_file(path)
            if file and file.kind != FILE:
                self._quarantine.check_file(path, file, "a config that clide cannot parse")
                return []
            if file:
                settings = self._quarantine.check_settings(path, file, is_safe)
            self.missing_finding_ids.add(
                self._quarantine.report_missing_settings(
                    path, self._tree.read_entry(path), self._repo_root
                )
            )
            if depth:
                self._visited_includes.add(path)
            for key, value in list(settings):
                if value and key.startswith("include") and key.endswith(".path"):
                    # Git resolves an include relative to the path that it opened, not to a
                    # symlink's target.
                    include_path = join(dirname(name), value) if value[0] != "~" else value
                    settings += self._inspect_config(
                        base, include_path, git_directory, config_directory, depth + 1
                    )
        return settings

    def _is_safe_work_tree(self, git_directory: str, value: str) -> bool:
        """Only a submodule's is safe.

        With any other, a checkout could write hooks, or write outside the project.
        """
        if self._layout.is_linked and split_path(git_directory)[:1] == [".git"]:
            path = self._gitfiles.resolve_path(git_directory, value)
            return path is not None and ".git" not in split_path(path.lower())
        target = normpath(join(git_directory, value))
        return (
            "\0" not in value
            and self._resolver.is_inside_project(git_directory, value)
            and ".git" not in split_path(target.lower())
            and ".git" in split_path(git_directory)
        )

    def _inspect_hooks_directory(
        self, base: str, name: str, *, is_dedicated: bool = False, main_path: str = ""
    ) -> None:
        """A dedicated directory has only hooks, so the user's other files in it are helpers."""
        with self._isolate_errors():
            if (directory := self._resolver.resolve_path(base, name)) is None:
                return
            present = self._resolver.list_directory(directory)
            recorded_names = {
                basename(p)
                for p in self._context.store.state.trust_records
                if dirname(p) == directory
            }
            for entry in sorted(present.keys() | recorded_names):
                path = join(directory, entry)
                with self._isolate_errors():
                    if is_hook(entry) and entry.lower().endswith(".d"):
                        self._inspect_chained_hooks(directory, entry)
                    elif is_hook(entry) or (is_dedicated and entry in recorded_names):
                        self._inspect_hook(
                            directory, entry, join(main_path, entry) if main_path else ""
                        )
                    elif is_dedicated and entry == "h":
                        self._inspect_hook(directory, entry, join(main_path, entry))
                    elif (
                        is_dedicated
                        and _may_be_helper(entry)
                        and (file := self._resolver.read_file(path))
                    ):
                        self._quarantine.trust_if_user_change(path, file)

    def _inspect_chained_hooks(self, base: str, name: str) -> None:
        if (directory := self._resolver.resolve_path(base, name)) is not None:
            for entry in self._resolver.list_directory(directory):
                if not entry.startswith("."):
                    with self._isolate_errors():
                        self._inspect_hook(directory, entry)

    def _inspect_hook(self, directory: str, name: str, main_path: str = "") -> None:
        """`main_path` is the same hook in the main work tree, whose trust a linked one shares."""
        if (path := self._resolver.resolve_path(directory, f"./{name}")) is None:
            return
        file, current = self._resolver.read_file(path), self._context.store.get_record(path).current
        if file and file.content and not self._is_disabled_hook(path, file):
            if main_path and not current and self._quarantine.is_trusted_version(main_path, file):
                return
            self._quarantine.check_file(path, file, "a hook", FORM_HOOK)
        else:
            self.missing_finding_ids.add(
                self._quarantine.report_missing_file(path, file, self._repo_root)
            )

    def _is_disabled_hook(self, path: str, file: File) -> bool:
        return (
            not file.mode & 0o111
            and not self._quarantine.is_trusted_version(path, file)
            and self._quarantine.is_trusted_version(path, File(file.kind, file.content, 0o755))
        )

    def _inspect_legacy_remotes(self, common_directory: str, name: str) -> None:
        with self._isolate_errors():
            directory = self._resolver.resolve_path(common_directory, name)
            for entry in self._resolver.list_directory(directory) if directory is not None else ():
                with self._isolate_errors():
                    if path := self._resolver.resolve_path(directory or "", f"./{entry}"):
                        self._read_checked_file(
                            path, "a remote that runs a program", safety.is_safe_remote
                        )

    def _inspect_rebase(self, git_directory: str) -> None:
        if path := self._resolver.resolve_path(git_directory, "rebase-merge/strategy"):
            self._read_checked_file(path, "a rebase's merge program", safety.is_builtin_strategy)
        if (
            path := self._resolver.resolve_path(git_directory, "rebase-merge/git-rebase-todo")
        ) and (file := self._resolver.read_file(path)):
            if file.kind == FILE:
                self._quarantine.check_rebase_commands(path, file)
            else:
                self._quarantine.check_file(
                    path, file, "a rebase's todo list that clide cannot parse"
                )

    def _read_checked_file(
        self, path: str, subject: str, is_safe: Callable[[str], bool]
    ) -> File | None:
        """Quarantine `path` unless it is safe, and return the regular file that remains there."""
        file = self._resolver.read_file(path)
        is_allowed = not file or not file.content or (file.kind == FILE and is_safe(file.text))
        if file and not is_allowed and not self._quarantine.check_file(path, file, subject):
            file = self._resolver.read_file(path)
        return file if file and file.kind == FILE else None


def _may_be_helper(name: str) -> bool:
    return not name.startswith(".") and not name.endswith(".sample")
