"""Predicts the output of the few programs that commonly feed a pipe or a substitution."""

import os
import re

from clide.lib.guard.context import WORKSPACE
from clide.lib.guard.shell.markers import STAR, UNKNOWN
from clide.lib.guard.shell.options import Options
from clide.lib.guard.shell.state import ShellState
from clide.lib.guard.shell.words import decode_escapes


def predict_stdout(name: str, words: list[str], stdin: str, state: ShellState) -> str:
    if name == "echo":
        if words[:1] in (["-e"], ["-ne"], ["-en"]):
            return decode_escapes(" ".join(words[1:]))
        return " ".join(words[1:] if words[:1] == ["-n"] else words)
    if name == "printf" and words:
        return _format_printf(words[0], words[1:])
    if name == "pwd":
        return state.directories[0]
    if name == "git" and words == ["rev-parse", "--show-toplevel"]:
        return _find_repository_root(state)
    if name == "whoami" or (name == "id" and words in (["-un"], ["-nu"], ["-u", "-n"])):
        return state.context.variables["USER"]
    if name == "which" and len(words) == 1:
        return words[0]
    if name in ("tee", "sort") or (name in ("cat", "uniq") and words in ([], ["-"])):
        return stdin
    if name == "grep" and STAR in stdin and _excludes_only_git(Options(words, interspersed=True)):
        return stdin
    if name in ("ls", "realpath", "readlink", "dirname"):
        return _predict_path_output(name, Options(words, interspersed=True), state)
    return UNKNOWN


def _excludes_only_git(options: Options) -> bool:
    patterns = [word.strip("^$\\") for word in options.operands]
    return options.has_option("-v") and patterns == [".git"]


def _find_repository_root(state: ShellState) -> str:
    directory = state.directories[0]
    while directory.strip("/") and UNKNOWN not in directory:
        if directory == WORKSPACE or state.context.is_directory(f"{directory}/.git"):
            return directory
        directory = os.path.dirname(directory)
    return UNKNOWN


def _format_printf(format_string: str, values: list[str]) -> str:
    """printf reuses the format while `values` remain; here its text is emitted only once."""
    first, *rest = re.split(r"%[sb]", decode_escapes(format_string))
    values = values + [""] * (len(rest) - len(values))
    first_pass = first + "".join(value + text for value, text in zip(values, rest, strict=False))
    return "\n".join([first_pass, *values[len(rest) :]])


def _predict_path_output(name: str, options: Options, state: ShellState) -> str:
    operands = options.operands
    if name == "ls":
        if options.has_option("-d"):
            return "\n".join(operands)
        is_working_directory = all(
            os.path.normpath(state.list_absolute_paths(operand)[0]) == state.directories[0]
            for operand in operands
        )
        return (
            STAR if is_working_directory and not options.has_option("-I", "--ignore") else UNKNOWN
        )
    if len(operands) != 1 or UNKNOWN in operands[0] + state.directories[0]:
        return UNKNOWN
    if name == "dirname":
        return os.path.dirname(operands[0].rstrip("/")) or "."
    return os.path.normpath(state.list_absolute_paths(operands[0])[0])
