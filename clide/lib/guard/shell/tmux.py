"""Extracts the scripts that a tmux command would execute or send as keystrokes."""

import shlex
from collections.abc import Iterator

from clide.lib.guard.shell.options import Options

_GLOBAL_VALUE_OPTIONS = "-c -f -L -S -T"
# Maps the name and alias of each command that spawns a program to its options that take a value.
_SPAWNING_COMMANDS = {
    ("new-session", "new"): "-c -e -F -f -n -s -t -x -y",
    ("new-window", "neww"): "-c -e -F -n -t",
    ("split-window", "splitw"): "-c -e -F -l -p -t",
    ("respawn-pane", "respawnp"): "-c -e -t",
    ("respawn-window", "respawnw"): "-c -e -t",
    ("run-shell", "run"): "-c -d -t",
    ("pipe-pane", "pipep"): "-t",
    ("display-popup", "popup"): "-b -c -d -e -h -s -S -t -T -w -x -y",
    ("set-buffer", "setb"): "-b -n -t",
}
_KEY_TEXT = dict.fromkeys(("enter", "kpenter", "c-m", "c-j", "^m", "c-c", "c-d", "c-u"), "\n")
_KEY_TEXT |= {"space": " ", "tab": " ", "escape": "", "c-l": "", "c-a": "", "c-e": "", "c-k": ""}


def iter_scripts(words: list[str], stdin: str) -> Iterator[str]:
    options = Options(words, _GLOBAL_VALUE_OPTIONS)
    yield options.get_value("-c") or ""
    keystrokes = ""
    for name, *rest in _split_commands(options.operands):
        if _matches_command(name, "send-keys", "send"):
            keystrokes += _decode_keys(Options(rest, "-c -N -t"))
        elif _matches_command(name, "load-buffer", "loadb"):
            yield stdin
        elif _matches_command(name, "if-shell", "if"):
            for index, text in enumerate(Options(rest, "-t").operands):
                yield f"tmux {text}" if index else text
        for names, value_options in _SPAWNING_COMMANDS.items():
            if _matches_command(name, *names):
                spawn_options = Options(rest, value_options)
                command, directory = spawn_options.operands, spawn_options.get_value("-c")
                cd_prefix = f"cd {shlex.quote(directory)} && " if directory and command else ""
                yield cd_prefix + (command[0] if len(command) == 1 else shlex.join(command))
    yield keystrokes


def attaches_client(words: list[str]) -> bool:
    """Return whether the command attaches a client, so that later input would reach a pane."""
    options, new_session_names = Options(words, _GLOBAL_VALUE_OPTIONS), ("new-session", "new")
    if not options.operands:
        return not options.has_option("-V", "-h", "-c")
    return any(
        "attach-session".startswith(name)
        or (
            _matches_command(name, *new_session_names)
            and not Options(rest, _SPAWNING_COMMANDS[new_session_names]).has_option("-d")
        )
        for name, *rest in _split_commands(options.operands)
    )


def _matches_command(word: str, name: str, alias: str) -> bool:
    return word == alias or (len(word) > 2 and name.startswith(word))


def _split_commands(words: list[str]) -> list[list[str]]:
    commands: list[list[str]] = [[]]
    for word in words:
        if word != ";":
            commands[-1].append(word.removesuffix(";"))
        if word.endswith(";"):
            commands.append([])
    return [command for command in commands if command]


def _decode_keys(options: Options) -> str:
    if options.has_option("-l"):
        return "".join(options.operands)
    if options.has_option("-H"):
        codes = (int(key, 16) for key in options.operands if _is_hex_byte(key))
        return "".join(chr(code) if code >= ord(" ") else "\n" for code in codes)
    return "".join(_KEY_TEXT.get(key.lower(), key) for key in options.operands)


def _is_hex_byte(key: str) -> bool:
    return 0 < len(key) <= 2 and not key.lower().strip("0123456789abcdef")
