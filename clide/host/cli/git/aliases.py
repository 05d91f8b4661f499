"""Box paths at which the .git files that the host's git writes expect the common directory.

Each is a read-only directory with links to the real worktrees/ and modules/.
"""

import re
from posixpath import join, normpath, relpath

from clide.runtime.git_layout import GitLayout

# The engine could follow a symlink of the agent's there, or the path belongs to another mount.
_RESERVED_PATH = re.compile(
    r"/(workspace|proc|sys|dev|mnt/host|(home|etc|run|var/lib)/clide[^/]*)(/.*)?|/home"
)
# The image's /root is private, and a mount point in /home would persist in its volume.
_HOME_DIRECTORY = re.compile(r"/(root|home/[^/]+)(?=/)")


def get_host_alias(layout: GitLayout) -> str | None:
    """Return the alias for the absolute .git files of worktrees inside the project."""
    return layout.host_repository if _is_available(layout.host_repository) else None


def list_aliases(layout: GitLayout) -> list[str]:
    paths = {get_host_alias(layout)}
    if layout.is_linked:
        # For the relative .git files of submodules inside the project.
        relative_path = relpath(layout.host_common_directory, layout.host_project)
        paths.add(normpath(join(layout.workspace, relative_path)))
    return sorted(path for path in paths if path and _is_available(path))


def get_mount_target(alias: str) -> str:
    match = _HOME_DIRECTORY.match(alias)
    return match[0] if match else alias


def _is_available(path: str) -> bool:
    # No directory in the image has such a name, so the mount hides nothing.
    has_git_name = re.search(r"\.(git|bare)(/|$)", path)
    return path.startswith("/") and bool(has_git_name) and not _RESERVED_PATH.fullmatch(path)
