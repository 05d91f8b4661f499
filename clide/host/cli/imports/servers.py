"""Converts an MCP server's definition, with placeholders in place of its credentials."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from clide.host.cli.imports import credentials
from clide.host.cli.imports.commands import CommandExport
from clide.lib.agent_adapters.config_files import get_list, get_table
from clide.policy.accounts import Key
from clide.settings.envfile import SECRET_NAME
from clide.settings.model import Settings
from clide.settings.spelling import KEY_ALIASES
from clide.util.errors import escape_text, quote_text

# The fields of all four formats. One that approves tools, such as `trust`, would override the mode.
_COPIED_FIELDS = (
    "cwd", "description", "disabled", "disabled_tools", "enabled", "enabled_tools",
    "env_http_headers", "env_vars", "excludeTools", "includeTools", "oauth_resource", "scopes",
    "startup_timeout_ms", "startup_timeout_sec", "timeout", "tool_timeout_sec", "type",
)  # fmt: skip
_OAUTH_FIELDS = (
    "authorizationUrl", "callbackPort", "callback_port", "clientId", "client_id", "enabled",
    "redirectUri", "scopes", "tokenUrl",
)  # fmt: skip
_URL_FIELDS, _HEADER_FIELDS = ("url", "httpUrl"), ("headers", "http_headers")
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_KEY_ALIASES = KEY_ALIASES | {"GITHUB_PERSONAL_ACCESS_TOKEN": "GH_TOKEN"}
_SCHEME = re.compile(r"(?i)(?:bearer|token) +")
_VARIABLE_REFERENCE = re.compile(r"\$\{?(?:env:)?(\w+)")


class RejectedServerError(Exception):
    """The message is the cause and the fix. It contains no value of the definition."""


class ServerExport:
    def __init__(self, settings: Settings) -> None:
        self._policy = settings.build_policy({}) if settings.clide_firewall else None
        self._accounts, self._passed_names = settings.list_accounts(), settings.clide_pass_env
        self._real_keys = {name: key.get_secret_value() for name, key in settings.real_keys.items()}

    def convert_server(
        self, name: str, definition: dict[str, Any], commands: CommandExport
    ) -> dict[str, Any]:
        server = {field: definition[field] for field in _COPIED_FIELDS if field in definition}
        if isinstance(definition.get("tools"), list):
            server["tools"] = definition["tools"]
        if credentials.contains_credential(server, self._real_keys.values()):
            raise RejectedServerError("one of its fields has a credential. Remove that.")
        if oauth := get_table(definition, "oauth"):
            server["oauth"] = {field: oauth[field] for field in _OAUTH_FIELDS if field in oauth}
        if url_field := next((field for field in _URL_FIELDS if field in definition), None):
            return server | self._convert_remote_fields(name, definition, url_field)
        if not isinstance(definition.get("command"), str):
            raise RejectedServerError("it has neither a command nor a URL.")
        if variables := get_table(definition, "env"):
            server["env"] = {
                key: self._convert_variable(key, str(value)) for key, value in variables.items()
            }
        arguments = [definition["command"], *map(str, get_list(definition, "args"))]
        self._require_safe_arguments(arguments)
        server["command"], *server["args"] = commands.convert_arguments(arguments)
        return server

    def list_needs(self, server: dict[str, Any]) -> Iterator[str]:
        """Yield what the user must do before the converted `server` is reachable."""
        words = [*(server.get(field) for field in _URL_FIELDS), *get_list(server, "args")]
        for url in (word for word in map(str, words) if re.match("https?:", word)):
            host, port = _parse_endpoint(url)
            if host in _LOOPBACK_HOSTS:
                yield f"connects to port {port} of the box itself. Start that server there."
            elif (
                host
                and self._policy
                and port
                not in (open_port.number for open_port in self._policy.get_open_ports(host))
            ):
                entry = host if port in (80, 443) else f"{url.partition(':')[0]}://{host}:{port}"
                yield f"needs `clide allow {escape_text(entry)}`."

    def _convert_remote_fields(
        self, name: str, definition: dict[str, Any], url_field: str
    ) -> dict[str, Any]:
        url = str(definition[url_field])
        if credentials.contains_credential(url, self._real_keys.values()):
            raise RejectedServerError(
                "its URL has a credential, which cannot be brokered. Use a header or OAuth."
            )
        fields: dict[str, Any] = {url_field: url}
        host = _parse_endpoint(url)[0]
        for field in _HEADER_FIELDS:
            for header, value in get_table(definition, field).items():
                fields.setdefault(field, {})[header] = self._convert_header(
                    name, host, header, str(value)
                )
        if variable := definition.get("bearer_token_env_var"):
            if variable not in self._passed_names:
                variable = self._require_host_key(name, host, "Authorization").name
            fields["bearer_token_env_var"] = variable
        return fields

    def _convert_header(self, server_name: str, host: str, header: str, value: str) -> str:
        is_available = set(_VARIABLE_REFERENCE.findall(value)) <= set(self._passed_names)
        if is_available and credentials.is_safe_assignment(header, value, self._real_keys.values()):
            return value
        scheme = _SCHEME.match(value)
        placeholder = self._require_host_key(server_name, host, header).placeholder
        return (scheme[0] if scheme else "") + placeholder

    def _require_host_key(self, server_name: str, host: str, header: str) -> Key:
        accounts = [account for account in self._accounts if host in account.names]
        keys = [
            key for account in accounts for key in account.keys if header.lower() in key.headers
        ]
        if key := next((key for key in keys if key.is_set), None):
            return key
        variable = re.sub(r"^[^A-Z]+|[^A-Z0-9]+", "_", server_name.upper()).strip("_") or "MCP"
        fix = (
            f"as {variable}_TOKEN, and add {variable}_TOKEN@{host}/{header} to CLIDE_BROKERED_KEYS"
        )
        raise RejectedServerError(
            f"its header {quote_text(header)} needs a credential. Put that in .env"
            f" {f'as {keys[0].name}' if keys else escape_text(fix)}."
        )

    def _convert_variable(self, name: str, value: str) -> str:
        keys = {key.name: key for account in self._accounts for key in account.keys if key.is_set}
        if credentials.is_safe_assignment(name, value, self._real_keys.values()):
            reference = _VARIABLE_REFERENCE.match(value)
            key = keys.get(_KEY_ALIASES.get(reference[1], reference[1])) if reference else None
            return key.placeholder if key else value
        same_value_names = [other for other, key in self._real_keys.items() if key == value]
        for key_name in (*same_value_names, name, _KEY_ALIASES.get(name)):
            if key_name in keys:
                return keys[key_name].placeholder
        key_name = name if SECRET_NAME.fullmatch(name) else f"{name}_KEY"
        raise RejectedServerError(
            f"its variable {quote_text(name)} has a credential. If that goes in an HTTPS header,"
            f" put it in .env as {escape_text(key_name)}, and add {escape_text(key_name)}@HOST to"
            " CLIDE_BROKERED_KEYS."
        )

    def _require_safe_arguments(self, arguments: list[str]) -> None:
        for index, argument in enumerate(arguments):
            previous = arguments[index - 1] if index else ""
            name, value = "", argument
            if assignment := re.fullmatch(r"(?s)([\w.-]+)(?:=|:(?!//)\s*)(.*)", argument):
                name, value = assignment[1], assignment[2]
            elif previous.startswith("-") and "=" not in previous and argument[:1] != "-":
                name = previous
            is_variable_name = bool(re.fullmatch("[A-Z][A-Z_]*", argument)) and (
                "_" in argument or previous in ("-e", "--env")
            )
            if credentials.contains_credential(argument, self._real_keys.values()) or not (
                is_variable_name
                or credentials.is_safe_assignment(
                    name or "argument", value, self._real_keys.values()
                )
            ):
                raise RejectedServerError(
                    f"argument {index} has a credential. Pass it in a variable under `env`, which"
                    " CLIDE_BROKERED_KEYS can broker."
                )


def _parse_endpoint(url: str) -> tuple[str, int]:
    try:
        parts = urlsplit(url)
        return parts.hostname or "", parts.port or (80 if parts.scheme == "http" else 443)
    except ValueError:
        return "", 0
