"""Applies the commands that modify the tracked shell state, such as `cd`, `set` and `read`."""

import os

from clide.lib.guard.shell.markers import UNKNOWN
from clide.lib.guard.shell.options import Options
from clide.lib.guard.shell.state import ShellState

_READ_VALUE_OPTIONS = "-a -d -i -n -N -p -t -u"


def update_state(name: str, words: list[str], stdin: str, state: ShellState) -> None:
    if name in ("cd", "pushd"):
        if name == "pushd":
            state.directory_stack.append(state.directories)
        target = [*Options(words).operands, state.get_variable("HOME")][0]
        state.change_directory(state.get_variable("OLDPWD") or UNKNOWN if target == "-" else target)
    elif name == "popd" and state.directory_stack:
        state.directories = state.directory_stack.pop()
    elif name == "mkdir":
        created_paths = (
            path for word in Options(words).operands for path in state.list_absolute_paths(word)
        )
        state.created_directories.update(map(os.path.normpath, created_paths))
    elif name == "set":
        options = Options(words, "-o")
        apply_shell_options(options, words, state)
        if "--" in words:
            state.arguments = [UNKNOWN, *options.operands]
    elif name == "shift" and state.arguments:
        state.arguments = None if words else state.arguments[:1] + state.arguments[2:]
    elif name == "unset":
        state.variables |= dict.fromkeys(words, "")
    elif name == "read":
        names = Options(words, _READ_VALUE_OPTIONS).operands or ["REPLY"]
        line = stdin.strip().partition("\n")[0] if len(names) == 1 else ""
        state.variables |= dict.fromkeys([*words, *names], line or UNKNOWN)
    elif name == "printf" and words[:1] == ["-v"]:
        state.variables |= dict.fromkeys(words[1:2], UNKNOWN)
    elif name in ("source", ".") and "".join(words).endswith("bin/activate"):
        state.variables["VIRTUAL_ENV"] = UNKNOWN
    elif name in ("source", ".", "mapfile", "readarray", "getopts", "let") or (
        name in ("conda", "mamba", "micromamba") and "activate" in words
    ):
        state.unset_value = UNKNOWN


def apply_shell_options(options: Options, words: list[str], state: ShellState) -> None:
    if options.has_option("-e") or "errexit" in words or "+e" in words:
        state.errexit = "+e" not in words and "+o" not in words
    if options.has_option("-u") or "nounset" in words:
        state.unset_value = UNKNOWN
