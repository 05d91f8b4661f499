"""The agent's `sudo`, `apt`, `apt-get` and `apt-cache`, which install into the home."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clide.agent.cli.install import print_installations
from clide.agent.packages import apt, installer, tree
from clide.catalog.packages import load_package_catalog
from clide.runtime import paths
from clide.util import console
from clide.util.errors import InvalidInputError, PermissionDeniedError, escape_text, quote_text

_APT_PROGRAMS = ("apt", "apt-get", "apt-cache")
_APT_VALUE_OPTIONS = ("-o", "--option", "-t", "--target-release", "-c", "--config-file")
_APT_SIMULATE_OPTIONS = ("-s", "--simulate", "--dry-run", "--just-print", "--no-act")
_SUDO_VALUE_OPTIONS = ("-u", "--user", "-g", "--group", "-p", "--prompt")
_APT_IN_SCRIPT = re.compile(r"(?:^|[\s;&|(])apt(?:-get|-cache)?\s")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_MAX_ANCESTOR_COUNT = 3


class AptCommand(NamedTuple):
    action: str
    operands: list[str]
    options: list[str]


def parse_apt_arguments(arguments: Sequence[str]) -> AptCommand:
    words, options, remaining = [], [], list(arguments)
    while remaining:
        argument = remaining.pop(0)
        if not argument.startswith("-"):
            words.append(argument)
            continue
        options.append(argument)
        if argument in _APT_VALUE_OPTIONS or re.fullmatch(r"-[qy]+o", argument):
            del remaining[:1]
    return AptCommand(words[0] if words else "", words[1:], options)


def translate_sudo(arguments: Sequence[str]) -> list[str]:
    """Return the unprivileged command that does what `sudo ARGUMENTS` asks for."""
    words, assignments = list(arguments), []
    while words and (words[0].startswith("-") or words[0] == "env" or _ASSIGNMENT.match(words[0])):
        word = words.pop(0)
        if word in _SUDO_VALUE_OPTIONS:
            del words[:1]
        elif _ASSIGNMENT.match(word):
            assignments.append(word)
    program = os.path.basename(words[0]) if words else ""
    if program in _APT_PROGRAMS:
        return ["/usr/bin/env", *assignments, str(paths.PACKAGE_SHIMS / program), *words[1:]]
    # Playwright's error for a missing library suggests this, and it calls sudo for apt itself.
    if any("playwright" in word for word in words) and "install-deps" in words:
        return ["/usr/bin/env", *assignments, *words]
    if program in ("sh", "bash", "dash"):
        if any(map(_APT_IN_SCRIPT.search, words[1:])):
            return ["/usr/bin/env", *assignments, *words]
        # `playwright install chrome`.
        if "reinstall_chrome_stable_linux.sh" in words[-1]:
            return ["/usr/local/bin/clide", "install", "chromium"]
    raise PermissionDeniedError(
        f"The box has no root, so sudo runs only apt. {_suggest_fix(words)}"
    )


def _suggest_fix(words: list[str]) -> str:
    command = shlex.join(words)
    start_commands = load_package_catalog().start_commands
    if re.match(r"(service|systemctl|pg_ctlcluster|/etc/init\.d/)", command):
        if "redis" in command:
            return f"To start Redis, run: {start_commands['redis-server']}"
        if re.search("postgres|pg_ctl", command):
            return f"To start PostgreSQL, run: {start_commands['pg_ctl']}"
    return (
        f"Run {quote_text(command) if words else 'the command'} without sudo, with paths in your"
        " home or the project, or use `clide install NAME`."
    )


def run_apt(program: str, arguments: Sequence[str]) -> None:
    action, operands, options = parse_apt_arguments(arguments)
    is_simulation = any(option in _APT_SIMULATE_OPTIONS for option in options)
    if action == "update":
        with tree.lock_tree():
            apt.update_index()
    elif action in ("install", "reinstall") and not is_simulation:
        _install_operands(operands)
    elif action in ("remove", "purge", "autoremove") and operands and not is_simulation:
        removed = installer.remove_names([_parse_operand(text).name for text in operands])
        print_installations(removed, "removed")
    elif action in ("upgrade", "dist-upgrade", "full-upgrade"):
        console.print_message(
            "Nothing was upgraded: the image is read-only. The operator can run `clide update`."
        )
    elif action == "build-dep":
        raise InvalidInputError(
            "The box's apt has no source index. Install the build dependencies by name, with"
            " `clide install NAME...`."
        )
    elif action not in ("clean", "autoclean", "autoremove"):
        if action:
            with tree.lock_tree():
                apt.update_stale_index()
        command = apt.build_command(program, arguments)
        os.execv(command[0], command)


def _parse_operand(text: str) -> installer.Request:
    if text.endswith(".deb"):
        raise InvalidInputError(
            "The box's apt installs only from Debian. To unpack this file, run:"
            f" dpkg-deb -x {escape_text(shlex.quote(text))} ~/.local/opt"
        )
    name, _, version = text.partition("=")
    request = installer.parse_request(re.sub(r":(amd64|arm64|any|all|native)$", "", name))
    if version or request.version:
        raise InvalidInputError(
            f"The box's apt cannot select a version. Run `clide install {request.name}`, or"
            f" `clide install {request.name}@VERSION` for conda-forge's build."
        )
    return request


def _install_operands(operands: list[str]) -> None:
    requests = [_parse_operand(text) for text in operands]
    if _is_called_by_playwright():
        # A release older than this Debian asks for Ubuntu's names.
        unknown_names = installer.list_unknown_names([request.name for request in requests])
        if unknown_names:
            console.print_message(f"Skipping what Debian lacks: {', '.join(unknown_names)}.")
        requests = [request for request in requests if request.name not in unknown_names]
    print_installations(installer.install_packages(requests, is_debian_only=True), "installed")


def _is_called_by_playwright() -> bool:
    pid = os.getppid()
    with suppress(OSError):
        for _ in range(_MAX_ANCESTOR_COUNT):
            argv = Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
            if len(argv) > 1 and b"node" in argv[0] and b"playwright" in argv[1]:
                return True
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return False


def _dispatch_program(program: str, arguments: list[str]) -> None:
    if program == "sudo":
        command = translate_sudo(arguments)
        os.execv(command[0], command)
    run_apt(program, arguments)


if __name__ == "__main__":
    console.run_command_and_exit(lambda: _dispatch_program(sys.argv[1], sys.argv[2:]))
