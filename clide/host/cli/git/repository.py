"""Finds the repository of a project that is a linked worktree, a submodule or a subdirectory."""

import os
from pathlib import Path

from clide.host.cli import projects
from clide.host.cli.git.config_file import read_regular_file, read_settings
from clide.runtime.git_layout import WORKSPACE, GitLayout
from clide.settings.workspace import require_safe_path
from clide.util.errors import ClideError, PermissionDeniedError, quote_text

_GIT_DIRECTORY_NAMES = """
    branches clide-hooks common hooks info lfs logs modules objects rebase-apply rebase-merge refs
    reftable remotes rr-cache sequencer worktrees
""".split()  # noqa: SIM905


class UnverifiedRepositoryError(PermissionDeniedError):
    """The project's .git file names a directory that must not be mounted."""


def find_layout(workspace: Path, settings_directory: Path, previous_mount: str) -> GitLayout:
    """The agent may have written .git, so only files outside `workspace` authorize a mount.

    `previous_mount` is the common directory of the last start, which it could write too.
    """
    pointer = "" if (workspace / ".git").is_symlink() else _read_line(workspace / ".git")
    if not pointer.startswith("gitdir: ") or "\0" in pointer:
        return GitLayout(workspace.as_posix())
    git_directory = Path(os.path.realpath(workspace / pointer.removeprefix("gitdir: ")))
    if git_directory.is_relative_to(workspace):
        return GitLayout(workspace.as_posix())
    common_directory = _verify_back_reference(git_directory, workspace)
    if _is_agent_writable(common_directory, previous_mount):
        raise UnverifiedRepositoryError(
            f"{_quote_path(common_directory)} is inside a directory that the agent could write."
            " Restore the project's .git file."
        )
    _require_mountable(common_directory, settings_directory)
    return GitLayout(
        workspace.as_posix(),
        common_directory.as_posix(),
        git_directory.as_posix(),
        host_has_workspace_path=os.path.lexists(WORKSPACE),
    )


def find_enclosing_root(workspace: Path) -> Path | None:
    """Return the root of the repository of which `workspace` is a plain subdirectory."""
    if os.path.lexists(workspace / ".git"):
        return None
    return next((parent for parent in workspace.parents if os.path.lexists(parent / ".git")), None)


def list_foreign_directories(common_directory: Path) -> list[Path]:
    """Return the subdirectories that are not git's own, such as a bare repository's worktrees."""
    return sorted(
        path
        for path in common_directory.iterdir()
        if path.name not in _GIT_DIRECTORY_NAMES and path.is_dir() and not path.is_symlink()
    )


def _verify_back_reference(git_directory: Path, workspace: Path) -> Path:
    """Return the common directory. The commondir file is not read: the agent can write it."""
    if not (git_directory / "HEAD").is_file():
        raise UnverifiedRepositoryError(
            f"the project's .git file names {_quote_path(git_directory)}, which is not a git"
            " directory."
            " If the repository has moved, run `git worktree repair` in it."
        )
    if git_directory.parent.name == "worktrees" and (git_directory / "gitdir").exists():
        gitfile = git_directory / _read_line(git_directory / "gitdir")
        if _is_resolved_to(gitfile, workspace / ".git", workspace):
            return git_directory.parent.parent
        fix = "git worktree repair"
    else:
        work_tree = dict(read_settings(git_directory / "config")).get("core.worktree") or "/"
        if not os.path.isabs(work_tree) and _is_resolved_to(
            git_directory / work_tree, workspace, workspace
        ):
            return git_directory
        fix = (
            "git config core.worktree"
            f" {_quote_path(Path(os.path.relpath(workspace, git_directory)))}"
        )
    raise UnverifiedRepositoryError(
        f"the project's .git file names {_quote_path(git_directory)}, which does not refer back to"
        " the"
        f" project. If that is its repository, run `{fix}` in the project, then `clide up`."
    )


def _is_agent_writable(path: Path, previous_mount: str) -> bool:
    """In such a directory the agent could forge a back reference, then replace `path` with a
    symbolic link.
    """
    is_in_volume = any(parent.match("volumes/*/_data") for parent in (path, *path.parents))
    # The configuration directory has the box's copy of the hooks.
    is_in_config = path.is_relative_to(projects.get_config_directory())
    is_in_mount = any(
        is_writable and path.is_relative_to(directory)
        for record in projects.list_records()
        for directory, is_writable in record.mounts.items()
    )
    return is_in_volume or is_in_config or is_in_mount or Path(previous_mount) in path.parents


def _require_mountable(common_directory: Path, settings_directory: Path) -> None:
    is_repository = all((common_directory / name).is_dir() for name in ("objects", "refs"))
    has_colon = ":" in str(common_directory).removeprefix(common_directory.drive)
    has_settings = projects.get_config_directory().is_relative_to(common_directory)
    try:
        require_safe_path(common_directory, settings_directory, Path.home().resolve())
    except ClideError:
        has_settings = True
    if not is_repository or has_colon or has_settings:
        raise UnverifiedRepositoryError(
            f"{_quote_path(common_directory)} cannot be mounted: it must be a git directory, apart"
            " from"
            " clide's own files, with no colon in its path. Use a separate clone as the project."
        )


def _is_resolved_to(path: Path, expected: Path, workspace: Path) -> bool:
    """Whether `path` resolves to `expected` through no symbolic link of `workspace`."""
    if "\0" in str(path) or Path(os.path.realpath(path)) != expected:
        return False
    links = (prefix for prefix in (path, *path.parents) if prefix.is_symlink())
    return not any(link.parent.resolve().is_relative_to(workspace) for link in links)


def _read_line(path: Path) -> str:
    return os.fsdecode(read_regular_file(path)).rstrip("\r\n")


def _quote_path(path: Path) -> str:
    return quote_text(str(path), 200)
