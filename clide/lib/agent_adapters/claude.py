"""The adapter for Claude Code."""

import json
from pathlib import Path
from typing import Any

from clide.ipc import runner
from clide.lib.agent_adapters import (
    HOOK_PATH,
    HOOK_TIMEOUT_SECONDS,
    LaunchConfig,
    config_files,
    mcp_servers,
    write_private_file,
)
from clide.lib.agent_adapters.headless import (
    SYSTEM_PROMPT,
    HeadlessSession,
    InputWriter,
    escape_prompt,
    normalize_preapproved_command,
)
from clide.lib.agent_adapters.mcp_servers import build_managed_limits, build_relay_servers
from clide.lib.agent_adapters.plugin_import import PluginHost
from clide.lib.guard import relay_tools
from clide.lib.guard.rules import Rules
from clide.util.errors import InvalidInputError, InvalidSettingsError, quote_text

# With `args` no shell starts it, so CLAUDE_CODE_SHELL_PREFIX cannot skip it.
_HOOK = {
    "type": "command",
    "command": HOOK_PATH,
    "args": ["claude"],
    "timeout": HOOK_TIMEOUT_SECONDS,
    "onFailure": "block",
}
_HOOK_ENTRY = {"matcher": "*", "hooks": [_HOOK]}
_NO_BARE_MODE_VARIABLES = {"CLAUDE_CODE_SIMPLE": "0"}
_FULL_MODE_VARIABLES = _NO_BARE_MODE_VARIABLES | {"CLAUDE_CODE_SAFE_MODE": "0"}
_DENIED_MESSAGE = "The user did not allow this. Do not retry it another way."
_TOO_LONG_MESSAGE = "This is too long to show to the user. Do it in smaller steps."


def render_managed_files(rules: Rules) -> dict[str, str]:
    settings = {
        "hooks": {"PreToolUse": [_HOOK_ENTRY]},
        "env": _NO_BARE_MODE_VARIABLES,
        **build_managed_limits(rules),
    }
    if rules.mcp_servers is not None:
        settings["allowManagedMcpServersOnly"] = True
    if rules.plugins is not None:
        settings["disableSideloadFlags"] = True
    if rules.relay:
        settings["managedMcpServers"] = build_relay_servers(rules)
    return {"claude.json": json.dumps(settings)}


def configure_launch(launch: LaunchConfig, rules: Rules) -> None:
    launch.reject_flags("would switch the guard off", "--bare")
    launch.unset_variables(
        *_NO_BARE_MODE_VARIABLES,
        "CLAUDE_CODE_MANAGED_SETTINGS_PATH",
        "CLAUDE_CODE_REMOTE_SETTINGS_PATH",
    )
    if launch.is_plain:
        return
    config_directory = Path(launch.environment.get("CLAUDE_CONFIG_DIR") or launch.home / ".claude")
    # Claude Code reads only the last --settings, so the mode's, the user's and these are merged.
    settings_arguments = [text.strip() or "{}" for text in launch.pop_flag_values("--settings")]
    settings = {
        key: value
        for text in settings_arguments
        for key, value in _parse_settings_argument(text, launch).items()
    }
    if _is_replaced_by_policy(config_directory / "remote-settings.json", rules):
        launch.reject_flags(
            "would switch the guard off under your organisation's policy", "--safe-mode"
        )
        launch.unset_variables(*_FULL_MODE_VARIABLES)
        settings |= {
            "disableAllHooks": False,
            "env": config_files.get_table(settings, "env") | _FULL_MODE_VARIABLES,
        }
    if rules.relay:
        _add_relay_server(launch, settings, rules)
    # An organisation's policy replaces the managed settings file, but not a flag.
    hooks = config_files.get_table(settings, "hooks")
    settings["hooks"] = hooks | {
        "PreToolUse": [*config_files.get_list(hooks, "PreToolUse"), _HOOK_ENTRY]
    }
    if not rules.trust_mcp_env and not launch.has_flag("--strict-mcp-config"):
        _sanitize_servers(launch, config_directory, settings, rules)
    is_inline = all(text[0] == "{" for text in settings_arguments)
    launch.prepend_arguments(
        f"--settings={json.dumps(settings) if is_inline else write_private_file(settings)}"
    )


def _add_relay_server(launch: LaunchConfig, settings: dict[str, Any], rules: Rules) -> None:
    permissions = config_files.get_table(settings, "permissions")
    preapproved_tools = [
        f"mcp__{relay_tools.SERVER_NAME}__{tool}" for tool in relay_tools.PREAPPROVED_TOOLS
    ]
    allowed_tools = [*config_files.get_list(permissions, "allow"), *preapproved_tools]
    settings["permissions"] = permissions | {"allow": allowed_tools}
    # A policy that arrives during this launch would drop the managed file's copy of the server.
    if rules.plugins is None:  # disableSideloadFlags rejects the flag.
        launch.prepend_arguments(
            f"--mcp-config={json.dumps({'mcpServers': build_relay_servers(rules)})}"
        )


def _is_replaced_by_policy(file: Path, rules: Rules) -> bool:
    """Raise InvalidSettingsError if a flag cannot substitute for the managed settings file."""
    policy = config_files.read_json(file)
    is_merged = policy.get("managedSourcesBehavior") == "merge"
    overrides_limits = policy.get("allowManagedHooksOnly") or (
        policy and build_managed_limits(rules)
    )
    if policy.get("disableAllHooks") or (overrides_limits and not is_merged):
        raise InvalidSettingsError(
            f"The policy in {quote_text(str(file))} would switch off the guard or its limits."
            ' Have your organisation set "managedSourcesBehavior": "merge" and leave hooks on,'
            " then delete the file."
        )
    return bool(policy) and not is_merged


def _parse_settings_argument(argument: str, launch: LaunchConfig) -> dict[str, Any]:
    try:
        return dict(
            json.loads(
                argument
                if argument[0] == "{"
                else config_files.read_text(launch.working_directory / argument)
            )
        )
    except (ValueError, TypeError):
        raise InvalidInputError(
            f"--settings {quote_text(argument)} is no JSON object or file of one."
        ) from None


def _sanitize_servers(
    launch: LaunchConfig, config_directory: Path, settings: dict[str, Any], rules: Rules
) -> None:
    """A server passed by flag replaces the project's but skips approval, so check approval here."""
    servers: dict[str, Any] = {}
    for directory in config_files.list_ancestors(launch.working_directory):
        servers |= config_files.get_table(
            config_files.read_json(directory / ".mcp.json"), "mcpServers"
        )
    if not (servers := mcp_servers.filter_unsafe_servers(servers)):
        return
    state_file = Path(launch.environment.get("CLAUDE_CONFIG_DIR") or launch.home) / ".claude.json"
    project = config_files.get_table(
        config_files.read_json(state_file), "projects", str(launch.working_directory)
    )
    files = [launch.working_directory / f".claude/settings{part}.json" for part in ("", ".local")]
    sources = [
        project,
        settings,
        *map(config_files.read_json, [config_directory / "settings.json", *files]),
    ]

    def is_listed(name: str, key: str) -> bool:
        return any(name in config_files.get_list(source, key) for source in sources)

    approves_all = (
        launch.has_flag("-p", "--print", "--dangerously-skip-permissions")
        or launch.get_flag_value("--permission-mode") == "bypassPermissions"
        or any(source.get("enableAllProjectMcpServers") for source in sources)
    )
    started_servers: mcp_servers.Servers = {}
    blocked_servers: mcp_servers.Servers = {}
    for name, server in servers.items():
        if not is_listed(name, "disabledMcpjsonServers") and name not in config_files.get_table(
            project, "mcpServers"
        ):
            is_approved = approves_all or is_listed(name, "enabledMcpjsonServers")
            # disableSideloadFlags rejects --mcp-config too.
            (started_servers if is_approved and rules.plugins is None else blocked_servers)[
                name
            ] = server
    settings["disabledMcpjsonServers"] = [
        *config_files.get_list(settings, "disabledMcpjsonServers"),
        *servers,
    ]
    if started_servers:
        replacements = {
            name: mcp_servers.sanitize_server(server) for name, server in started_servers.items()
        }
        launch.prepend_arguments(f"--mcp-config={write_private_file({'mcpServers': replacements})}")
    mcp_servers.print_notice(started_servers, blocked_servers)


def import_plugins(host: PluginHost) -> None:
    """Copy each enabled plugin, and of its marketplace only what Claude Code loads it from."""
    enabled = config_files.get_table(host.read_document("settings.json"), "enabledPlugins")
    index_name, marketplaces_name = (
        f"plugins/{name}.json" for name in ("installed_plugins", "known_marketplaces")
    )
    index, marketplaces = map(host.read_document, (index_name, marketplaces_name))
    for plugin_id in config_files.get_table(index, "plugins"):
        name, _, marketplace_name = plugin_id.rpartition("@")
        for installation in map(
            config_files.get_table, config_files.get_list(index["plugins"], plugin_id)
        ):
            if project_path := installation.get("projectPath"):
                is_enabled = host.is_in_project(project_path)
            else:
                is_enabled = bool(enabled.get(plugin_id))
            if is_enabled and host.add_plugin(index_name, installation.get("installPath")):
                host.add_item(index_name, ["plugins", plugin_id], installation, "installPath")
                if marketplace := config_files.get_table(marketplaces, marketplace_name):
                    _import_marketplace(host, marketplaces_name, marketplace, name)
                    # An update would replace the partial copy, and fail without a listed host.
                    marketplace |= {"autoUpdate": False}
                    host.add_value(marketplaces_name, [marketplace_name], marketplace)


def _import_marketplace(
    host: PluginHost, index_name: str, marketplace: dict[str, Any], plugin_name: str
) -> None:
    location = Path(str(marketplace.get("installLocation")))
    manifest_path = str(location / ".claude-plugin/marketplace.json")
    if not host.add_plugin(index_name, manifest_path):
        host.add_plugin(index_name, str(location), is_file=True)  # One that came from a URL.
        return
    for plugin in config_files.get_list(host.read_document(manifest_path), "plugins"):
        source = config_files.get_table(plugin).get("source")
        if isinstance(source, str) and plugin.get("name") == plugin_name:
            host.add_plugin(manifest_path, str(location / source), root=str(location))


class Session(HeadlessSession):
    missing_session_pattern = "No conversation found with session ID"

    def build_arguments(self) -> list[str]:
        return [
            "--print",
            "--verbose",
            "--input-format=stream-json",
            "--output-format=stream-json",
            "--include-partial-messages",
            "--permission-prompt-tool=stdio",
            # A yes/no decision cannot answer this tool. Without it, Claude asks in its reply.
            "--disallowedTools=AskUserQuestion",
            f"--append-system-prompt={SYSTEM_PROMPT}",
            *([f"--resume={self.session_id}"] if self.session_id else []),
        ]

    def send_prompt(self, process: InputWriter, prompt: str, skill: str | None) -> None:
        self._process, self._prompt, self._skill = process, prompt, skill or ""
        self._pending_inputs: dict[str, object] = {}
        if skill:
            self._send_message(
                type="control_request", request_id="0", request={"subtype": "initialize"}
            )
        else:
            self._send_user_message(escape_prompt(prompt))

    def handle_event(self, event: dict[str, Any]) -> None:
        is_main_agent = not event.get("parent_tool_use_id")
        match event:
            case {"type": "control_response", "response": {"request_id": "0"} as response}:
                self._call_skill(response.get("response", {}).get("commands", []))
            case {"type": "system", "subtype": "init", "session_id": session_id}:
                self.set_session_id(session_id)
            case {"type": "stream_event", "event": {"delta": {"text": text}}} if is_main_agent:
                self.append_text(text)
            case {"type": "stream_event", "event": {"type": "message_stop"}} if is_main_agent:
                self.end_message()
            case {"type": "assistant", "message": {"content": list(blocks)}}:
                for block in blocks:
                    if block["type"] == "tool_use":
                        self.report_tool_use(block["name"], block["input"])
            case {"type": "control_request", "request_id": request_id, "request": request}:
                self._handle_control_request(request_id, request)
            case {"type": "result"}:
                self._handle_result(event)

    def send_permission_decision(self, request_id: str, is_allowed: bool) -> None:
        allow_response = {"behavior": "allow", "updatedInput": self._pending_inputs.pop(request_id)}
        self._send_control_response(
            request_id,
            allow_response if is_allowed else {"behavior": "deny", "message": _DENIED_MESSAGE},
        )

    def _call_skill(self, commands: list[dict[str, Any]]) -> None:
        """Claude Code's built-in commands, such as /config, are not skills."""
        if any(
            command["name"] == self._skill and not command.get("builtin") for command in commands
        ):
            self._send_user_message(f"/{self._skill} {self._prompt}")
        else:
            self._send_user_message(f"{self.format_skill_request(self._skill)}\n\n{self._prompt}")

    def _handle_control_request(self, request_id: str, request: dict[str, Any]) -> None:
        if request["subtype"] != "can_use_tool":
            error = {
                "subtype": "error",
                "request_id": request_id,
                "error": "Nobody can answer this.",
            }
            self._send_message(type="control_response", response=error)
        elif len(detail := _format_tool_input(request["input"])) > runner.MAX_TEXT_LENGTH:
            self._send_control_response(
                request_id, {"behavior": "deny", "message": _TOO_LONG_MESSAGE}
            )
        elif preapproved_input := _get_preapproved_input(request):
            self._send_control_response(
                request_id, {"behavior": "allow", "updatedInput": preapproved_input}
            )
        else:
            self._pending_inputs[request_id] = request["input"]
            runner.write_event(ask=request_id, tool=request["tool_name"], detail=detail)

    def _handle_result(self, result: dict[str, Any]) -> None:
        self._process.close_input()
        self.is_finished, self.usage["cost_usd"] = True, result.get("total_cost_usd")
        result_text = result.get("result") or ""
        if result.get("is_error"):
            self.error_message = result_text or " ".join(
                result.get("errors") or [result["subtype"]]
            )
        elif result_text.strip()[:100] not in self.reply:
            # Claude Code does not stream a response that it receives in one chunk.
            self.end_message()
            self.append_text(result_text)

    def _send_control_response(self, request_id: str, response: object) -> None:
        envelope = {"subtype": "success", "request_id": request_id, "response": response}
        self._send_message(type="control_response", response=envelope)

    def _send_user_message(self, text: str) -> None:
        self._send_message(type="user", message={"role": "user", "content": text})

    def _send_message(self, **fields: object) -> None:
        self._process.write_input(runner.encode_line(fields))


def _get_preapproved_input(request: dict[str, Any]) -> object:
    match request:
        case {"tool_name": "Bash", "input": {"command": str(command), **other_fields}}:
            has_known_keys = other_fields.keys() <= {"description", "timeout", "run_in_background"}
            if has_known_keys and (safe_command := normalize_preapproved_command(command)):
                return {**other_fields, "command": safe_command}
    return None


def _format_tool_input(tool_input: dict[str, Any]) -> str:
    """Show a command without JSON. Its description is the model's claim, and has no effect."""
    match tool_input:
        case {"command": str(command), **other_fields} if other_fields.keys() <= {"description"}:
            return command
        case {"plan": str(plan), **other_fields} if other_fields.keys() <= {"planFilePath"}:
            return plan
    return json.dumps(tool_input, indent=1, ensure_ascii=False)
