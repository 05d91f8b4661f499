"""Programs that execute the command in their operands."""

from collections.abc import Iterator

from clide.lib.guard.shell.markers import UNKNOWN
from clide.lib.guard.shell.options import Options

# Maps each program to its options that take a value and the operand count before the command.
WRAPPERS = {
    "builtin": ("", 0),
    "bundle": ("", 0),
    "bunx": ("-p --package", 0),
    "busybox": ("", 0),
    "chronic": ("", 0),
    "chrt": ("", 1),
    "clide-enter": ("", 0),
    "command": ("", 0),
    "doas": ("-u -C", 0),
    "env": ("-u -C -S --unset --chdir --split-string", 0),
    "exec": ("-a", 0),
    "fakeroot": ("", 0),
    "flock": ("-w -E --timeout --conflict-exit-code", 1),
    "gosu": ("", 1),
    "ionice": ("-c -n --class --classdata", 0),
    "nice": ("-n --adjustment", 0),
    "nohup": ("", 0),
    "npm": ("-p -c -w --package --call --workspace", 0),
    "npx": ("-p -c --package --call", 0),
    "pipenv": ("", 0),
    "pnpm": ("--package", 0),
    "poetry": ("", 0),
    "prlimit": ("", 0),
    "runuser": ("-u -g -c --command", 0),
    "screen": ("-S -c -t", 0),
    "script": ("-c --command", 0),
    "setsid": ("", 0),
    "shx": ("", 0),
    "stdbuf": ("-i -o -e", 0),
    "strace": ("-e -o -p -s", 0),
    "su": ("-c -s -g --command --shell", 0),
    "sudo": ("-u -g -h -p -C -D -R -T -U -r -t --user --group --chdir --prompt", 0),
    "taskset": ("", 1),
    "time": ("-f -o --format --output", 0),
    "timeout": ("-k -s --kill-after --signal", 1),
    "toybox": ("", 0),
    "unbuffer": ("", 0),
    "uv": ("--with --python -p --project --group --extra", 0),
    "watch": ("-n --interval", 0),
    "xvfb-run": ("-n -s -e -f", 0),
    "yarn": ("", 0),
}
# The required first word. "" means that the subcommand is optional.
_SUBCOMMANDS = {
    "bundle": ("exec",),
    "npm": ("exec", "x"),
    "pipenv": ("run",),
    "pnpm": ("exec", "dlx", ""),
    "poetry": ("run",),
    "uv": ("run",),
    "yarn": ("exec", "dlx", "run", ""),
}
_PACKAGE_RUNNERS = ("bunx", "npm", "npx", "pnpm", "yarn")
_XARGS_VALUE_OPTIONS = "-a -d -E -I -j -L -n -P -s --arg-file --delimiter --max-args --max-procs"


def unwrap_command(name: str, words: list[str]) -> tuple[list[str], str | None]:
    """Return the wrapped command and its working directory, if the wrapper changes it."""
    if name in _SUBCOMMANDS:
        if words and words[0] in _SUBCOMMANDS[name]:
            words = words[1:]
        elif "" not in _SUBCOMMANDS[name]:
            return [], None
    value_options, leading_operand_count = WRAPPERS[name]
    options = Options(words, value_options, interspersed=name in ("su", "script"))
    command = options.operands[leading_operand_count:]
    if name == "command" and options.has_option("-v", "-V"):
        return ["which", *command], None
    script = options.get_value("-c", "--command", "--call")
    if script and name in ("su", "script", "runuser", "npm", "npx"):
        return ["sh", "-c", script], None
    if name in ("su", "script") and not options.has_option("-h", "-V", "--help", "--version"):
        return ["sh"], None
    if name in _PACKAGE_RUNNERS and command:
        return [command[0].partition("@")[0], *command[1:]], None
    if name == "flock" and command[:1] in (["-c"], ["--command"]):
        return ["sh", "-c", *command[1:]], None
    if name == "watch":
        return ["eval", *command], None
    if name == "sudo":
        shell = ["sh"] if options.has_option("-s", "-i") else []
        return command or shell, options.get_value("-D", "--chdir")
    if name == "env":
        split_string = options.get_value("-S", "--split-string")
        command = command[1:] if command[:1] == ["-"] else command
        return ["eval", split_string, *command] if split_string else command, options.get_value(
            "-C", "--chdir"
        )
    return command, None


def iter_xargs_commands(words: list[str], stdin: str) -> Iterator[list[str]]:
    options = Options(words, _XARGS_VALUE_OPTIONS)
    items, command = stdin.split() or [UNKNOWN], options.operands
    # `:::` is the argument separator of `parallel`, which is otherwise parsed as xargs.
    if ":::" in command:
        end = command.index(":::")
        command, items = command[:end], command[end + 1 :]
    if options.has_option("-I", "-i", "--replace") or "{}" in command:
        placeholder = options.get_value("-I", "--replace") or "{}"
        yield from ([word.replace(placeholder, item) for word in command] for item in items)
    elif command:
        yield command + items
