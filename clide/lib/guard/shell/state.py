"""The statically known shell state at one point in a script."""

import os

from clide.lib.guard.context import CallContext
from clide.lib.guard.shell.markers import FIELD_SEPARATOR, UNKNOWN

_MAX_DIRECTORY_COUNT = 8
_UNKNOWN_DIRECTORY = f"/{UNKNOWN}"
_DYNAMIC_VARIABLES = (
    "RANDOM", "UID", "EUID", "PPID", "BASHPID", "HOSTNAME", "SECONDS", "BASH_SOURCE", "OSTYPE",
    "HOSTTYPE", "MACHTYPE", "LINENO", "EPOCHSECONDS", "SRANDOM", "BASH_REMATCH",
)  # fmt: skip


class ShellState:
    def __init__(self, context: CallContext) -> None:
        self.context = context
        self.variables = {"SHELL": "bash", "BASH": "bash", **context.variables}
        self.arguments: list[str] | None = [UNKNOWN]
        # The possible working directories, most likely first.
        self.directories = [context.working_directory]
        # The possible working directories if the last `cd` failed.
        self.cd_failure_directories: list[str] = []
        self.directory_stack: list[list[str]] = []
        self.created_directories: set[str] = set()
        self.errexit = self.is_in_loop = False
        # The value of an untracked variable: empty, or UNKNOWN after `source` or `set -u`.
        self.unset_value = ""

    def copy(self) -> "ShellState":
        clone = ShellState.__new__(ShellState)
        vars(clone).update(
            vars(self), variables=dict(self.variables), earlier=[*self.directory_stack]
        )
        return clone

    def copy_for_deferred_code(self) -> "ShellState":
        """Return a copy for deferred code, whose working directory and arguments are unknown."""
        clone = self.copy()
        clone.directories, clone.cd_failure_directories = [_UNKNOWN_DIRECTORY], []
        clone.arguments, clone.unset_value = None, UNKNOWN
        return clone

    def get_variable(self, name: str) -> str:
        if name == "PWD":
            return self.directories[0]
        if name in ("@", "*") or (name.isdecimal() and len(name) < 4):
            if self.arguments is None:
                return UNKNOWN
            if name.isdecimal():
                return "".join(self.arguments[int(name) : int(name) + 1])
            return FIELD_SEPARATOR.join(self.arguments[1:])
        if name == "_" or not name.isidentifier() or name in _DYNAMIC_VARIABLES:
            return UNKNOWN
        return self.variables.get(name, self.unset_value)

    def mark_non_empty(self, name: str) -> None:
        """Record that the script tests the variable `name`, so it is never used while empty."""
        self.variables[name] = self.get_variable(name) or UNKNOWN

    def list_absolute_paths(self, word: str) -> list[str]:
        """Join `word` to each possible working directory, without resolving `..` or symlinks."""
        return (
            [word] if word[:1] == "/" else [f"{directory}/{word}" for directory in self.directories]
        )

    def change_directory(self, word: str) -> None:
        self.variables["OLDPWD"] = self.directories[0]
        if UNKNOWN in word:
            self.directories = [_UNKNOWN_DIRECTORY]
            return
        targets = [os.path.normpath(path)[:4096] for path in self.list_absolute_paths(word)]
        if not all(
            path in self.created_directories or self.context.is_directory(path) for path in targets
        ):
            self.cd_failure_directories = self.cd_failure_directories or self.directories
        self.directories = targets

    def add_possible_directories(self, directories: list[str]) -> None:
        self.directories = list(dict.fromkeys(self.directories + directories))[
            :_MAX_DIRECTORY_COUNT
        ]

    def end_statement(self) -> None:
        if self.cd_failure_directories and not self.errexit:
            self.add_possible_directories(self.cd_failure_directories)
        self.cd_failure_directories = []
