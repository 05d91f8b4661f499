"""Makes the commands of hooks, status lines and MCP servers runnable in the box."""

import os
import re
import shlex
import time
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from tree_sitter import Node

from clide.host.cli.imports.file_export import FileExport
from clide.lib.guard.context import GuardDenialError
from clide.lib.guard.shell.parser import parse_script
from clide.runtime.import_layout import HOME_MARKER

_PARSE_TIMEOUT_SECONDS = 5
_RUNTIME = re.compile(r"(node|npm|npx|pnpm|yarn|bunx?|deno|uvx?|pipx|python3?|(?:ba)?sh)[\d.]*")
_SCRIPT_SUFFIXES = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")
_BUILTINS = (
    ".", ":", "cd", "command", "eval", "exec", "exit", "read", "set", "shift", "source", "type",
)  # fmt: skip
# Such a command tests for its program itself.
_AVAILABILITY_TEST = re.compile(r"\|\||command -v|\b(?:which|type|test) |\[ +-[efx] ")


class CommandExport:
    """Converts one command that the real path `referrer` defines. Without one, no script is copied.

    `requirements` collects the programs and files that the box must have to run it.
    """

    def __init__(self, files: FileExport, referrer: Path | None) -> None:
        self._files, self._referrer = files, referrer
        self.requirements: list[str] = []

    def convert_arguments(self, arguments: list[str]) -> list[str]:
        if len(arguments) > 2 and [word.lower() for word in arguments[:2]] == ["cmd", "/c"]:
            arguments = arguments[2:]
        return [
            self._convert_word(word, is_program=index == 0) for index, word in enumerate(arguments)
        ]

    def convert_script(self, script: str) -> str:
        source = script.encode(errors="replace")
        try:
            root = parse_script(source, time.monotonic() + _PARSE_TIMEOUT_SECONDS)
        except GuardDenialError:
            return script
        previous_requirements = list(self.requirements)
        for node in sorted(_iter_words(root), key=lambda node: -node.start_byte):
            try:
                (word,) = shlex.split(source[node.start_byte : node.end_byte].decode())
            except ValueError:
                continue
            if re.search(r"[$`*]", self._files.mapping.expand_home(word)):
                continue
            converted = self._convert_word(word, is_program=node.type == "command_name")
            if converted != self._files.mapping.expand_home(word) and not (
                word[:1] in "~$" and converted.startswith(HOME_MARKER)
            ):
                replacement = shlex.quote(converted).encode()
                source = source[: node.start_byte] + replacement + source[node.end_byte :]
        if _AVAILABILITY_TEST.search(script):
            self.requirements = previous_requirements
        return self._files.mapping.translate_text(source.decode())

    def _convert_word(self, word: str, *, is_program: bool) -> str:
        mapping = self._files.mapping
        path = Path(os.path.normpath(mapping.expand_home(word)))
        converted = mapping.translate_text(mapping.expand_home(word))
        name = re.sub(r"(?i)\.(?:exe|cmd)$", "", PureWindowsPath(word).name)
        if not path.is_absolute():
            if is_program and "/" not in word and word not in _BUILTINS:
                converted = name
                self.requirements.append(name)
            return converted if word[:1] != "~" else word
        target = mapping.get_target(path)
        if is_program and target and (runtime := _RUNTIME.fullmatch(name)):
            converted = runtime[1]
        elif target and self._referrer and self._is_script(path, is_program=is_program):
            self._files.add_path(path, target, referrer=self._referrer)
            converted = f"{HOME_MARKER}/{target}"
        elif is_program and target and path.parent.name == "bin":
            converted = name
        elif not (is_program or path.suffix in _SCRIPT_SUFFIXES or self._is_own_directory(path)):
            return converted
        self.requirements.append(converted)
        return converted

    def _is_own_directory(self, path: Path) -> bool:
        home, workspace = self._files.mapping.home, self._files.mapping.workspace
        is_in_home = path.is_relative_to(home) and not path.is_relative_to(workspace)
        return is_in_home and os.path.isdir(path)

    def _is_script(self, path: Path, *, is_program: bool) -> bool:
        """A script in a package needs the rest of that package, so it is not copied alone."""
        is_own_program = is_program and path.is_relative_to(self._files.mapping.home)
        if not (path.suffix in _SCRIPT_SUFFIXES or (is_own_program and path.parent.name != "bin")):
            return False
        self._files.host.watch_path(path)
        return os.path.isfile(path) and {"node_modules", "dist", "build"}.isdisjoint(path.parts)


def _iter_words(root: Node) -> Iterator[Node]:
    """Yield each command's name and arguments, except those that contain another command."""
    stack = [root]
    while stack:
        node = stack.pop()
        stack += node.named_children
        if node.type == "command":
            words = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
            yield from (word for word in words if not re.search(rb"[(`]", word.text or b""))
