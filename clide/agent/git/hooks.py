"""Hooks that are installed in the box run there, from files that the host's git never reads."""

import re
import sys
from contextlib import suppress
from pathlib import Path

from clide.agent.git.command import GitCommand, replace_file

# clide-git uses these names too. Both are in the common git directory.
BOX_CONFIG_NAME = "clide-box.config"
BOX_HOOKS_NAME = "clide-hooks"
_QUARANTINED_NAME = re.compile(r"\.(.+)\.set-aside-by-clide-[0-9a-f]+")
_LOCAL_SCOPES = ("--local", "--worktree")
_OTHER_SCOPE = re.compile(r"--(global|system|file|blob)(=.*)?|-f.*")
_READ_ACTION = re.compile(r"get|--get.*|--default.*")
_UNSET_ACTIONS = ("unset", "--unset", "--unset-all")


def run_config_command(command: GitCommand) -> int:
    """Run `git config`, redirecting a write of the repository's core.hooksPath."""
    arguments = [argument for argument in command.arguments if argument not in _LOCAL_SCOPES]
    if any(_OTHER_SCOPE.fullmatch(item) or _READ_ACTION.fullmatch(item) for item in arguments):
        return command.run()
    file_option = f"--file={command.common_directory / BOX_CONFIG_NAME}"
    if any(argument in _UNSET_ACTIONS for argument in arguments):
        was_set = (
            command.capture("config", file_option, "--unset", "core.hooksPath").returncode == 0
        )
        if was_set:
            return 0
        if not command.get_output("config", "--local", "core.hooksPath"):
            return command.run()
        print(
            "clide: core.hooksPath is the host's setting, so it stays. To use other hooks in the"
            " box, set it to another directory.",
            file=sys.stderr,
        )
        return 1
    if len(arguments) < 2 or arguments[-2].lower() != "core.hookspath":
        return command.run()
    if arguments[-1] == command.get_output("config", "core.hooksPath"):
        return 0
    return command._replace(arguments=(file_option, *arguments[-2:])).run()


def activate_quarantined_hooks(command: GitCommand) -> bool:
    """Copy hooks/ with each quarantined hook under its own name. Return whether git should use it.

    The copy is a sibling of hooks/, so that paths relative to a hook still resolve.
    """
    copy_directory = command.common_directory / BOX_HOOKS_NAME
    if command.get_output("config", "core.hooksPath") not in ("", str(copy_directory)):
        return False
    paths = list((command.common_directory / "hooks").iterdir())
    sources = {path.name: path for path in paths if not path.name.endswith(".sample")}
    quarantined_paths = [path for path in paths if _QUARANTINED_NAME.fullmatch(path.name)]
    for path in sorted(quarantined_paths, key=lambda path: path.lstat().st_mtime_ns):
        sources[_QUARANTINED_NAME.sub(r"\1", path.name)] = path
    copy_directory.mkdir(exist_ok=True)
    for path in copy_directory.glob("[!.]*"):
        if path.name not in sources:
            path.unlink(missing_ok=True)
    for name, source in sources.items():
        if not name.startswith("."):
            _copy_hook(source, copy_directory / name)
    escaped_path = re.sub(r'["\\]', r"\\\g<0>", str(copy_directory))
    config = f'[core]\n\thooksPath = "{escaped_path}"\n'
    replace_file(copy_directory / ".config", config.encode(errors="surrogateescape"))
    return True


def _copy_hook(source: Path, destination: Path) -> None:
    if source.is_file() and not source.is_symlink():
        # A hook may have been quarantined before its installer's chmod.
        is_executable = source.name.startswith(".") or source.stat().st_mode & 0o111
        replace_file(destination, source.read_bytes(), 0o777 if is_executable else 0o666)
    elif destination.resolve() != source.resolve():
        destination.unlink(missing_ok=True)
        with suppress(FileExistsError):
            destination.symlink_to(source)
