"""One module per command. Each defines `run_command`, or a Typer `app` of subcommands."""

from clide.host.cli import passthrough

_PASSTHROUGH_NAMES = tuple(passthrough.get_summaries())
# Every command, by its heading in `clide --help` and in that order.
NAMES_BY_HEADING = {
    "Manage the box": ("up", "down", "status", "ls", "logs", "halt", "update"),
    "Work in the box": (*_PASSTHROUGH_NAMES, "run", "install", "open", "devcontainer", "forward"),
    "Review and undo changes": ("diff", "undo", "checkpoints", "hooks"),
    "Control network access": ("allow", "deny", "approve", "blocked", "explain", "log"),
    "Manage logins and messaging": ("login", "user", "token", "relay"),
    "Back up and diagnose": ("backup", "restore", "doctor", "verify"),
}
MODULE_NAMES = tuple(
    name for names in NAMES_BY_HEADING.values() for name in names if name not in _PASSTHROUGH_NAMES
)
