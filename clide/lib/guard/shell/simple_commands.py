"""Evaluates simple commands, resolving wrappers and nested shells to the executed programs."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from clide.lib.guard.context import AGENT_BIN_DIRECTORY, GuardDenialError
from clide.lib.guard.shell import checks, find_command, output_prediction, state_updates, wrappers
from clide.lib.guard.shell.markers import UNKNOWN
from clide.lib.guard.shell.options import Options
from clide.lib.guard.shell.state import ShellState
from clide.lib.guard.shell.words import WordExpander, iter_tokens

if TYPE_CHECKING:
    from clide.lib.guard.shell.walker import ScriptWalker

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "rbash")
_DECLARATION_BUILTINS = ("export", "declare", "local", "readonly", "typeset")
_KEYWORDS = ("{", "}", "!", "if", "then", "elif", "else", "while", "until", "do", "coproc")
_STDIN_PATHS = ("-", "/dev/stdin", "/dev/fd/0")
# The placeholder path of a process substitution. Its output is appended to this prefix.
PROCESS_SUBSTITUTION_PREFIX = "/dev/fd/63/"


class CommandEvaluator:
    """`stdin` is a command's input, or None if inherited from the tool. Methods return stdout."""

    def __init__(self, walker: "ScriptWalker") -> None:
        self._walker = walker

    def evaluate_text(
        self, text: str, substitution_outputs: Sequence[str], stdin: str | None, state: ShellState
    ) -> str:
        stdout, command = UNKNOWN, []
        for kind, token in (*iter_tokens(text), ("end", "")):
            if kind != "end":
                command.append((kind, token))
            elif command:
                stdout = self._evaluate_tokens(
                    command, WordExpander(state, substitution_outputs), stdin, state
                )
                command, stdin = [], stdout if token == "|" else UNKNOWN
        return stdout

    def _evaluate_tokens(
        self,
        command_tokens: list[tuple[str, str]],
        expander: WordExpander,
        stdin: str | None,
        state: ShellState,
    ) -> str:
        words: list[str] = []
        assignments: dict[str, str] = {}
        redirect = ""
        for kind, token in command_tokens:
            name, equals, value = token.partition("=")
            if name.endswith("]"):
                name = name.partition("[")[0] + "+"
            if kind == "redirect":
                redirect = token
            elif redirect:
                target = expander.expand_assignment(token)
                if ">" in redirect:
                    checks.check_write(target, state)
                    if ">>" not in redirect and "<" not in redirect:
                        checks.check_truncation(target, state)
                elif redirect.endswith("<<<") or target.startswith(PROCESS_SUBSTITUTION_PREFIX):
                    stdin = target.removeprefix(PROCESS_SUBSTITUTION_PREFIX)
                else:
                    stdin = UNKNOWN
                redirect = ""
            elif equals and name.rstrip("+").isidentifier() and _accepts_assignments(words):
                previous_value = state.get_variable(name[:-1]) + UNKNOWN if name[-1] == "+" else ""
                assignments[name.rstrip("+")] = previous_value[-4096:] + expander.expand_assignment(
                    value
                )
                # Later assignments in the same command can read this value.
                if words or all("=" in text for _, text in command_tokens[-1:]):
                    state.variables[name.rstrip("+")] = assignments[name.rstrip("+")]
            elif words or token not in _KEYWORDS:
                words += self._walker.count_expansion(expander.expand_fields(token))
        if _accepts_assignments(words):
            state.variables |= assignments
            if UNKNOWN in "".join(words):
                state.unset_value = UNKNOWN
            return ""
        if assignments and words[0] != "read":
            state = state.copy()
            state.variables |= assignments
        return self.evaluate_argv(words, stdin, state)

    def evaluate_argv(self, command: list[str], stdin: str | None, state: ShellState) -> str:
        if not command:
            return ""
        with self._walker:
            self._walker.count_expansion(command)
            name, words = command[0].rpartition("/")[2], command[1:]
            if self._walker.can_call_function(command[0]):
                return self._walker.call_function(command, stdin, state)
            if command[0].startswith(AGENT_BIN_DIRECTORY):
                raise GuardDenialError(
                    "unguarded agent", f"That path bypasses part of the guard. Run {name} by name."
                )
            if name in wrappers.WRAPPERS:
                return self._evaluate_wrapper(name, words, stdin, state)
            if name in _SHELLS:
                return self._evaluate_shell(words, stdin, state.copy())
            if name == "eval":
                state.unset_value = UNKNOWN if UNKNOWN in "".join(words) else state.unset_value
                return self._walker.evaluate_script(" ".join(words), stdin, state)
            if name in ("source", ".") and words:
                self._walker.evaluate_script(_get_script_text(words[0], stdin), UNKNOWN, state)
            if name == "tmux":
                return self._evaluate_tmux(words, stdin, state)
            return self._evaluate_program(name, words, stdin or UNKNOWN, state)

    def _evaluate_tmux(self, words: list[str], stdin: str | None, state: ShellState) -> str:
        from clide.lib.guard.shell import tmux

        for script in tmux.iter_scripts(words, stdin or UNKNOWN):
            self._walker.evaluate_script(script, UNKNOWN, state.copy())
        if tmux.attaches_client(words):
            _require_checked_input(stdin, state)
        return UNKNOWN

    def _evaluate_program(self, name: str, words: list[str], stdin: str, state: ShellState) -> str:
        stdout = UNKNOWN
        if name == "find":
            for action in find_command.iter_find_actions(words):
                stdout = self.evaluate_argv(action, UNKNOWN, state.copy())
        elif name in ("xargs", "parallel"):
            for command in wrappers.iter_xargs_commands(words, stdin):
                self.evaluate_argv(command, UNKNOWN, state.copy())
        elif name in ("trap", "alias"):
            for word in words:
                script = word.partition("=")[2] if name == "alias" else word
                self._walker.evaluate_script(script, UNKNOWN, state.copy_for_deferred_code())
        else:
            checks.check_program(name, words, state)
            state_updates.update_state(name, words, stdin, state)
            stdout = output_prediction.predict_stdout(name, words, stdin, state)
        return stdout

    def _evaluate_wrapper(
        self, name: str, words: list[str], stdin: str | None, state: ShellState
    ) -> str:
        command, directory = wrappers.unwrap_command(name, words)
        if name not in ("builtin", "command", "time"):
            state = state.copy()
        if directory:
            state.change_directory(directory)
        start = 0
        for start, word in enumerate(command):  # noqa: B007
            if word not in _KEYWORDS and not re.match(r"\w+=", word):
                break
            variable, _, value = word.partition("=")
            state.variables[variable] = value
        return self.evaluate_argv(command[start:], stdin, state)

    def _evaluate_shell(self, words: list[str], stdin: str | None, state: ShellState) -> str:
        normalized_words = [
            "-O" if word in ("+o", "+O") else word for word in words if word != "+e"
        ]
        options = Options(normalized_words, "-o -O --rcfile --init-file")
        if options.has_option("-n", "--help", "--version"):
            return UNKNOWN
        state.errexit = False
        state_updates.apply_shell_options(options, words, state)
        first, *rest = options.operands or ["-"]
        if options.has_option("-c"):
            state.arguments = [rest[0] if rest else UNKNOWN, *rest[1:]]
            return self._walker.evaluate_script(first, stdin, state)
        if options.has_option("-s"):
            first, rest = "-", options.operands
        if first in _STDIN_PATHS:
            _require_checked_input(stdin, state)
        state.arguments = [UNKNOWN, *rest]
        return self._walker.evaluate_script(_get_script_text(first, stdin), UNKNOWN, state)


def _require_checked_input(stdin: str | None, state: ShellState) -> None:
    if stdin is None and not state.context.sees_keystrokes:
        raise GuardDenialError(
            "unchecked shell",
            "Input to an interactive shell cannot be checked. Run each command separately.",
        )


def _accepts_assignments(words: list[str]) -> bool:
    return not words or words[0] in _DECLARATION_BUILTINS


def _get_script_text(file: str, stdin: str | None) -> str:
    if file.startswith(PROCESS_SUBSTITUTION_PREFIX):
        return file.removeprefix(PROCESS_SUBSTITUTION_PREFIX)
    return stdin or "" if file in _STDIN_PATHS else ""
