"""Usage, from clide-git: ACTION COMMON_DIRECTORY GLOBAL_OPTION_COUNT GIT_ARGUMENT..."""

import signal
import sys
from pathlib import Path

from clide.agent.git import hooks, submodules, worktrees
from clide.agent.git.command import GitCommand
from clide.runtime import paths
from clide.runtime.extra_mounts import decode_mounts
from clide.runtime.git_layout import WORKSPACE, GitLayout, read_layout


def main(action: str, common_directory: str, option_count: str, *arguments: str) -> int:
    index = int(option_count)
    command = GitCommand(
        Path(common_directory), arguments[:index], arguments[index], arguments[index + 1 :]
    )
    layout = _find_layout(command.common_directory)
    match action:
        case "config":
            return hooks.run_config_command(command)
        case "hooks":
            return 0 if hooks.activate_quarantined_hooks(command) else 1
        case "submodule":
            return submodules.run_command(command, layout)
        case _:
            return worktrees.run_command(command, layout)


def _find_layout(common_directory: Path) -> GitLayout:
    if paths.WRITABLE_MOUNTS.exists():
        for mount in decode_mounts(paths.WRITABLE_MOUNTS.read_text()):
            if common_directory.is_relative_to(mount.target):
                return mount.git_layout
    return read_layout(paths.AGENT_GIT_LAYOUT) or GitLayout(WORKSPACE)


if __name__ == "__main__":
    # Unwind, so that paths are converted back to the host's form.
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda number, _: sys.exit(128 + number))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        sys.exit(main(*sys.argv[1:]))
    except OSError as error:
        sys.exit(f"clide: git failed: {error}")
