"""Selects the settings of an agent's JSON and TOML files that its descriptor lists."""

import json
import os
import tomllib
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from clide.catalog.import_rules import DocumentRules
from clide.host.cli.imports import approvals, credentials
from clide.host.cli.imports.commands import CommandExport
from clide.host.cli.imports.file_export import FileExport, decode_text
from clide.host.cli.imports.host_files import RejectedFileError
from clide.host.cli.imports.servers import RejectedServerError, ServerExport
from clide.lib.agent_adapters import config_files
from clide.lib.guard.relay_tools import SERVER_NAME
from clide.runtime.import_layout import HOME_MARKER
from clide.util.errors import escape_text, quote_text

MAX_DOCUMENT_BYTES = 20 << 20
_MAX_NAMED_KEY_COUNT = 12
_MAX_NESTING_DEPTH = 32

Keys = list[str]


def read_document(files: FileExport, path: Path) -> dict[str, Any]:
    """Return an empty table if `path` is missing. Raise RejectedFileError if it is invalid."""
    if not (real_path := files.host.resolve_path(path)).exists():
        return {}
    text = decode_text(files.host.read_file(real_path, MAX_DOCUMENT_BYTES))
    text = "\0" if text is None else text.encode(errors="replace").decode().replace("\r\n", "\n")
    try:
        if path.suffix == ".toml":
            # Through JSON, since TOML also has dates.
            document = json.loads(json.dumps(tomllib.loads(text), default=str))
        else:
            document = config_files.load_json(text if text.strip() else "{}")
    except (ValueError, RecursionError) as error:
        raise RejectedFileError(
            f"it is invalid ({escape_text(str(error)[:100])}). Correct it."
        ) from None
    if not isinstance(document, dict) or _exceeds_depth(document, _MAX_NESTING_DEPTH):
        raise RejectedFileError(f"it is no table of at most {_MAX_NESTING_DEPTH} levels.")
    return document


class DocumentExport:
    """Collects the entries of the file at `path` that the box merges into its own."""

    def __init__(self, files: FileExport, servers: ServerExport, path: Path) -> None:
        self._files, self._servers, self._path = files, servers, path
        self._display_path = escape_text(files.mapping.format_path(path))
        self.entries: list[dict[str, Any]] = []
        self.server_names: list[str] = []
        self.notes: list[str] = []
        self._unlisted_names: list[str] = []

    def add_listed_settings(self, rules: DocumentRules) -> None:
        document = read_document(self._files, self._path)
        uses_other_provider = any(
            _matches_any(keys, rules.provider_keys) and value not in ("", "0", "openai")
            for keys, value in _iter_leaves([], document)
        )
        if uses_other_provider:
            rules = rules._replace(excluded=[*rules.excluded, "model", "review_model"])
        self._add_setting([], document, rules)
        if names := self._unlisted_names:
            if hidden_count := len(names[_MAX_NAMED_KEY_COUNT:]):
                names[_MAX_NAMED_KEY_COUNT:] = [f"and {hidden_count} more"]
            self.notes.append(
                f"Left out of {self._display_path}: {', '.join(names)}. Logins, approvals and"
                " settings for the host are not imported; set others in the box."
            )

    def add_entry(
        self,
        keys: Keys,
        value: Any,
        *,
        is_item: bool = False,
        requirements: Sequence[str] = (),
        identity_key: str = "",
    ) -> None:
        """Report the entry instead if `value` has a credential."""
        value = self._files.mapping.translate_value(value)
        if credentials.contains_credential({keys[-1]: value}, self._files.known_keys):
            self.notes.append(
                f"Left out of {self._display_path}: a value of {self._format_keys(keys)}, which"
                " has a credential. Read that from a variable in CLIDE_BROKERED_KEYS."
            )
        else:
            self._append_entry(keys, value, is_item, requirements, identity_key)

    def add_server(self, keys: Keys, definition: Any, *, is_from_plugin: bool = False) -> None:
        label = f"MCP server {self._format_keys(keys[-1:])} of {self._display_path}"
        # A plugin's definition may not cause one of the user's scripts to be copied.
        commands = (
            CommandExport(self._files, None) if is_from_plugin else self._create_command_export()
        )
        try:
            if keys[-1] == SERVER_NAME:
                raise RejectedServerError("the box's relay has that name. Set CLIDE_RELAY.")
            server = self._servers.convert_server(
                keys[-1], config_files.get_table(definition), commands
            )
        except RejectedServerError as error:
            self.notes.append(f"Left out the {label}: {error}")
            return
        server = self._files.mapping.translate_value(server)
        self._append_entry(keys, server, False, commands.requirements)
        self.server_names.append(keys[-1])
        if server.get("enabled") is not False:
            self.notes += [f"The {label} {need}" for need in self._servers.list_needs(server)]

    def _append_entry(
        self,
        keys: Keys,
        value: Any,
        is_item: bool,
        requirements: Sequence[str],
        identity_key: str = "",
    ) -> None:
        entry = {
            "keys": keys,
            "value": value,
            "is_item": is_item,
            "requires": list(requirements),
            "identity_key": identity_key,
        }
        if not any(
            other["keys"] == keys and (not is_item or other["value"] == value)
            for other in self.entries
        ):
            self.entries.append(entry)

    def _add_setting(self, keys: Keys, value: Any, rules: DocumentRules) -> None:
        listed = [*rules.values, *rules.paths, *rules.commands, *rules.hooks, *rules.servers]
        if _matches_any(keys, rules.excluded):
            self._unlisted_names.append(self._format_keys(keys))
        elif _matches_any(keys[:-1], rules.servers):
            self.add_server(keys, value)
        elif _matches_any(keys[:-1], rules.hooks) and isinstance(value, list):
            for hook in _split_hooks(value):
                is_filtered = _matches_any(keys, rules.filtered_hooks)
                self._add_command(keys, hook, is_item=True, is_filtered=is_filtered)
        elif _matches_any(keys, rules.commands):
            self._add_command(keys, value, is_item=False)
        elif _matches_any(keys, rules.paths):
            for name in value if isinstance(value, list) else [value]:
                self._add_path(keys, str(name), is_item=isinstance(value, list))
        elif isinstance(value, dict) and (
            _leads_to_any(keys, [*listed, *rules.ignored]) or _is_within_any(keys, rules.values)
        ):
            for key, item in value.items():
                self._add_setting([*keys, self._files.mapping.translate_text(key)], item, rules)
        elif _is_within_any(keys, rules.values):
            self._add_value(keys, value, rules.required_items.get(".".join(keys)))
        elif value and not _is_within_any(keys, rules.ignored):
            self._unlisted_names.append(self._format_keys(keys))

    def _add_value(self, keys: Keys, value: Any, required_item: str | None) -> None:
        if required_item:
            value = [*(value if isinstance(value, list) else [value]), required_item]
        for item in value if isinstance(value, list) else [value]:
            self.add_entry(keys, item, is_item=isinstance(value, list))

    def _add_path(self, keys: Keys, name: str, *, is_item: bool) -> None:
        path = Path(os.path.normpath(self._path.parent / self._files.mapping.expand_home(name)))
        referrer = self._files.host.resolve_path(self._path)
        if not (target := self._files.mapping.get_target(path)):
            self.add_entry(keys, path.as_posix(), is_item=is_item)
        elif self._files.add_path(path, target, referrer=referrer):
            self.add_entry(keys, f"{HOME_MARKER}/{target}", is_item=is_item)

    def _add_command(
        self, keys: Keys, value: Any, *, is_item: bool, is_filtered: bool = False
    ) -> None:
        commands = self._create_command_export()
        if isinstance(value, list):
            value = commands.convert_arguments(list(map(str, value)))
        else:
            value = _convert_handler(value, commands)
        # The wrapper's quotes could hide a credential from `add_entry`.
        if is_filtered and not credentials.contains_credential(value, self._files.known_keys):
            value = approvals.wrap_handler(value)
        self.add_entry(keys, value, is_item=is_item, requirements=commands.requirements)

    def _create_command_export(self) -> CommandExport:
        return CommandExport(self._files, self._files.host.resolve_path(self._path))

    def _format_keys(self, keys: Keys) -> str:
        name = credentials.remove_credentials(
            ".".join(keys), credentials.TextKind.PROSE, self._files.known_keys
        )
        return quote_text(name)


def _split_hooks(groups: list[Any]) -> Iterator[Any]:
    """Give each handler its own group, so that one that cannot run does not exclude the others."""
    for group in groups:
        handlers = config_files.get_list(group, "hooks")
        if handlers and not group.get("sequential"):
            yield from (group | {"hooks": [handler]} for handler in handlers)
        else:
            yield group


def _convert_handler(handler: Any, commands: CommandExport) -> Any:
    if not isinstance(handler, dict):
        return handler
    if handlers := config_files.get_list(handler, "hooks"):
        return handler | {"hooks": [_convert_handler(item, commands) for item in handlers]}
    converted = dict(handler)
    if isinstance(handler.get("args"), list) and "command" in handler:
        arguments = list(map(str, [handler["command"], *handler["args"]]))
        converted["command"], *converted["args"] = commands.convert_arguments(arguments)
        return converted
    for field in approvals.SCRIPT_FIELDS:
        if isinstance(handler.get(field), str):
            converted[field] = commands.convert_script(handler[field])
    return converted


def _iter_leaves(keys: Keys, value: Any) -> Iterator[tuple[Keys, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _iter_leaves([*keys, key], item)
    else:
        yield keys, value


def _exceeds_depth(value: Any, max_depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return max_depth == 0 or any(_exceeds_depth(item, max_depth - 1) for item in items)


def _list_matching_lengths(keys: Keys, patterns: Sequence[str]) -> Iterator[int]:
    """Yield the length of each pattern that agrees with `keys` as far as both go."""
    for parts in (pattern.split(".") for pattern in patterns):
        if all(map(fnmatchcase, keys, parts)):
            yield len(parts)


def _matches_any(keys: Keys, patterns: Sequence[str]) -> bool:
    return len(keys) in _list_matching_lengths(keys, patterns)


def _is_within_any(keys: Keys, patterns: Sequence[str]) -> bool:
    return any(length <= len(keys) for length in _list_matching_lengths(keys, patterns))


def _leads_to_any(keys: Keys, patterns: Sequence[str]) -> bool:
    return not keys or any(length >= len(keys) for length in _list_matching_lengths(keys, patterns))
