"""The context in which the guard evaluates a tool call, and the error that denies it."""

import os
from collections.abc import Callable, Collection, Mapping

WORKSPACE = "/workspace"
DEFAULT_HOME = "/home/clide"
# The agent CLIs themselves, which the launcher executes.
AGENT_BIN_DIRECTORY = "/opt/agents/bin/"


class GuardDenialError(Exception):
    """`rule`, a fixed phrase, and `path` are logged. `reason` says what to do instead."""

    def __init__(self, rule: str, reason: str, path: str = "") -> None:
        super().__init__(reason)
        self.rule, self.reason, self.path = rule, reason, path


def create_complexity_denial() -> GuardDenialError:
    return GuardDenialError(
        "too complex",
        "This call is too long or too deeply nested to check. Split it into simpler ones.",
    )


class CallContext:
    """Where a command would run. By default every directory exists and none is a symlink."""

    def __init__(
        self,
        working_directory: str = WORKSPACE,
        home: str = DEFAULT_HOME,
        variables: Mapping[str, str] | None = None,
        *,
        is_directory: Callable[[str], bool] = lambda _: True,
        resolve_path: Callable[[str], str] = os.path.normpath,
        sees_keystrokes: bool = True,
        redacted_paths: Collection[str] = (),
    ) -> None:
        self.working_directory, self.home = working_directory, home
        self.variables = {"HOME": home, "USER": "clide", "LOGNAME": "clide", **(variables or {})}
        self.is_directory, self.resolve_path = is_directory, resolve_path
        # Whether the guard also receives what the agent later types into a running program.
        self.sees_keystrokes = sees_keystrokes
        # The files whose secrets have been replaced in a request to a model.
        self.redacted_paths = redacted_paths

    def with_directory(self, directory: str) -> "CallContext":
        copy = CallContext()
        vars(copy).update(
            vars(self),
            working_directory=self.resolve_path(os.path.join(self.working_directory, directory)),
        )
        return copy
