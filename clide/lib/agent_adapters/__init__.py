"""The code that is specific to an agent: one module per agent, named like its descriptor.

Root calls only `render_managed_files`, whose input is the operator's settings. The rest of an
adapter reads the agent's files or output, and runs as the agent's uid.
"""

import json
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import Protocol, cast

from clide.lib.agent_adapters.headless import HeadlessSession
from clide.lib.guard.rules import Rules
from clide.util.errors import PermissionDeniedError

HOOK_PATH = "/usr/local/bin/clide-guard"
# Longer than the hook's own timeout, since an agent runs the tool after its timeout.
HOOK_TIMEOUT_SECONDS = 600
# These would make the bash that starts the hook run another program.
SHELL_VARIABLES = ("BASH_ENV", "SHELLOPTS")


def write_private_file(settings: object) -> str:
    """For settings that may contain a secret: every user of the host can read process arguments."""
    import tempfile

    with tempfile.NamedTemporaryFile(
        "w", prefix="clide-", suffix=".json", dir="/tmp", delete=False
    ) as file:
        json.dump(settings, file)
    return file.name


class LaunchConfig:
    """An agent's arguments and environment. Plain commands, such as `mcp list`, take no flags."""

    def __init__(
        self,
        arguments: list[str],
        environment: dict[str, str],
        working_directory: Path,
        *,
        is_plain: bool,
    ) -> None:
        self.arguments, self.environment = arguments, environment
        self.working_directory, self.is_plain = working_directory, is_plain
        self.home = Path(environment["HOME"])

    def find_flag(self, *flags: str) -> int | None:
        options = takewhile("--".__ne__, self.arguments)
        return next(
            (index for index, option in enumerate(options) if option.partition("=")[0] in flags),
            None,
        )

    def has_flag(self, *flags: str) -> bool:
        return self.find_flag(*flags) is not None

    def get_flag_value(self, *flags: str) -> str:
        if (index := self.find_flag(*flags)) is None:
            return ""
        _, equals, value = self.arguments[index].partition("=")
        return value if equals else "".join(self.arguments[index + 1 : index + 2])

    def pop_flag_values(self, flag: str) -> list[str]:
        """Remove every use of a flag, and return its values."""
        values = []
        while (index := self.find_flag(flag)) is not None:
            values.append(self.get_flag_value(flag))
            del self.arguments[index : index + (1 if "=" in self.arguments[index] else 2)]
        return values

    def prepend_arguments(self, *flags: str) -> None:
        self.arguments[:0] = flags

    def reject_flags(self, reason: str, *flags: str) -> None:
        if (index := self.find_flag(*flags)) is not None:
            raise PermissionDeniedError(
                f"{self.arguments[index].partition('=')[0]} {reason}. Leave it out."
            )

    def unset_variables(self, *variables: str) -> None:
        for variable in variables:
            self.environment.pop(variable, None)


class AgentAdapter(Protocol):
    """The names that each adapter module defines.

    It may also define `import_plugins(host: plugin_import.PluginHost)`, which the host runs.
    """

    # Translates the CLI's headless mode for the runner.
    Session: type[HeadlessSession]

    def render_managed_files(self, rules: Rules) -> dict[str, str]:
        """Return the files that root writes, by their paths relative to RULES_DIRECTORY."""

    def configure_launch(self, launch: LaunchConfig, rules: Rules) -> None:
        """Enforce at each launch the part of `rules` that the managed files cannot."""


def load_adapter(agent_name: str) -> AgentAdapter:
    return cast(AgentAdapter, import_module(f"{__name__}.{agent_name}"))
