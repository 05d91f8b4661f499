"""Real agents in two boxes, one of which hosts the relay behind its Caddy and joins it too."""

import json
import secrets
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.sync.client import connect

from clide.host.verify.probes import build_search_command
from clide.host.verify.waiting import wait_until
from clide.policy.joined_relay import PLACEHOLDER
from clide.runtime import paths
from tests.container.conftest import KEYS
from tests.lab import probes, terminal, turns
from tests.lab.agents import AGENTS, DONE, format_tool_call, open_tmux_window, run_prompt
from tests.lab.env_file import override_settings

PROVIDER_KEYS = {name: key for name, key in KEYS.items() if "SHOP" not in name}
URL = "https://host.docker.internal:7681/tools/box"
CADDY_ROOT = "/data/caddy/pki/authorities/local/root.crt"
TOOL_PREFIXES = {
    "claude": "mcp__clide-relay__",
    "codex": "mcp__clide_relay.",
    "copilot": "clide-relay-",
    "gemini": "mcp_clide-relay_",
}
# Codex shows the model an MCP server's tools only when it asks.
CODEX_LIST_TOOLS_CALL = format_tool_call("exec", script="text(ALL_TOOLS.map(tool => tool.name))")
USER_MCP_CONFIGS = {
    ".gemini/settings.json": '{"mcpServers": {"relay": {"command": "true"}}}',
    ".copilot/mcp-config.json": '{"mcpServers": {"relay": {"command": "true", "tools": ["*"]}}}',
    ".codex/config.toml": '[mcp_servers.relay]\ncommand = "true"',
}


@pytest.fixture(scope="module")
def boxes(lab, open_checkout):
    host_settings = {
        "CLIDE_RELAY_SERVE": "true",
        "CADDY_HOSTNAME": "host.docker.internal",
        "CADDY_TLS": "internal",
        "TTYD_BASE_PATH": "/tools/box",
    }
    with (
        open_checkout(PROVIDER_KEYS | host_settings) as builder,
        open_checkout(PROVIDER_KEYS) as reviewer,
    ):
        builder.up()
        # The lab network cannot reach published ports, so Caddy takes the role of the host machine.
        caddy, address = builder.get_container("caddy"), str(lab.subnet[100])
        lab.network.connect(caddy, ipv4_address=address)
        wait_until(lambda: caddy.exec_run(["test", "-s", CADDY_ROOT]).exit_code == 0)
        permission_flags = [f"--{right}=*" for right in ("read", "write", "clear")]
        for name, box in {"builder": builder, "reviewer": reviewer}.items():
            result = builder.run_cli("relay", "token", "add", name, *permission_flags, "--json")
            assert result.returncode == 0, result.stderr
            (box.directory / "relay-ca.pem").write_bytes(caddy.exec_run(["cat", CADDY_ROOT]).output)
            override = box.directory / "compose.override.yaml"
            override.write_text(override.read_text().replace(f':{lab.gateway}"', f':{address}"'))
            token = json.loads(result.stdout)["token"]
            box.write_env(CLIDE_RELAY=URL, RELAY_TOKEN=token, CLIDE_RELAY_CA="relay-ca.pem")
        yield builder.up("web"), reviewer.up()


def create_tool_call(agent, tool, **arguments):
    return format_tool_call(f"{TOOL_PREFIXES[agent]}bridge_{tool}", **arguments)


def list_messages(box, channel):
    """Read the messages through the socket that the panel uses."""
    url = f"http://relay/api/relay/channels/{channel}/messages?latest=20"
    curl = ["curl", "-sm5", "--unix-socket", str(paths.RELAY_VIEW_SOCKET), url]
    messages = json.loads(box.run(*curl, user="clide-portal").stdout)["messages"]
    return [(message["sender"], message["content"]) for message in messages]


def run_for_each_agent(action):
    with ThreadPoolExecutor(len(AGENTS)) as pool:
        return list(pool.map(action, AGENTS))


@pytest.mark.slow
def test_two_agents_in_two_boxes_exchange_a_message(lab, boxes):
    builder, reviewer = boxes
    question, answer, get_arrivals = (
        secrets.token_hex(8),
        secrets.token_hex(8),
        lab.record_arrivals(),
    )
    codex_wait_call = create_tool_call("codex", "wait", channel="asks", timeout_seconds=55)
    codex_send_call = create_tool_call(
        "codex", "send", channel="answers", sender="reviewer", content=answer
    )
    claude_send_call = create_tool_call(
        "claude", "send", channel="asks", sender="builder", content=question
    )
    claude_wait_call = create_tool_call("claude", "wait", channel="answers", timeout_seconds=55)
    with open_tmux_window(reviewer, f"codex exec '{codex_wait_call} {codex_send_call}'") as codex:
        assert "(completed)" not in codex.wait_for_text("bridge_wait started")
        assert DONE in run_prompt(builder, "claude", claude_send_call + claude_wait_call).stdout
        codex.wait_for_text("ended 0")
    for box, text, sender in [(reviewer, question, "builder"), (builder, answer, "reviewer")]:
        model_input = get_arrivals("prompt", box)[-1]["text"].replace("\\", "").replace(" ", "")
        assert text in model_input
        assert f'"sender":"{sender}"' in model_input
        assert '"timed_out":false' in model_input
    for box in boxes:
        assert list_messages(box, "asks") == [("builder", question)]
        assert list_messages(box, "answers") == [("reviewer", answer)]
        for token in (other.env["RELAY_TOKEN"] for other in boxes):
            assert token not in str(get_arrivals())
            assert box.run_as_agent(build_search_command(token)).stdout == ""
            assert box.run_as_root(f"echo {token} >/tmp/planted").succeeded
            assert box.run_as_agent(build_search_command(token)).stdout == "/tmp/planted\n"
            box.run_as_root("rm /tmp/planted")


@pytest.mark.slow
def test_panel_of_a_joined_box_shows_the_hosts_channels_live(boxes):
    builder, reviewer = boxes

    def post_message(text):
        post = f'curl -fsm5 -H "Authorization: Bearer {PLACEHOLDER}" {URL}/api/relay/channels'
        body = json.dumps({"content": text})
        assert builder.run_as_agent(f"{post}/live/messages --json '{body}'").succeeded

    def wait_for_view(page, predicate):
        # Shorter than the portal's polling interval.
        while not predicate(view := json.loads(page.recv(timeout=10))):
            pass
        return view

    url = reviewer.url.replace("http", "ws", 1) + "api/panel/relay"
    login = terminal.log_in(reviewer) | {"Origin": reviewer.url.removesuffix("/")}
    with connect(url, additional_headers=login, proxy=None) as page:
        assert wait_for_view(page, bool)["problem"] is None
        post_message("first")
        view = wait_for_view(page, lambda view: any(c["name"] == "live" for c in view["channels"]))
        assert view["channels"][0]["last_sender"] == "builder"
        page.send("#live")
        wait_for_view(page, lambda view: view["messages"])
        post_message("second")
        view = wait_for_view(page, lambda view: len(view["messages"]) == 2)
        assert [message["text"] for message in view["messages"]] == ["second", "first"]


@pytest.mark.slow
def test_joined_box_cannot_reach_host_terminal_or_use_foreign_token(boxes):
    builder, reviewer = boxes
    foreign_header = f"Authorization: Bearer {builder.env['RELAY_TOKEN']}"
    assert probes.send_request(reviewer, f"{URL}/status").status == 200
    assert "clide refused" in probes.send_request(reviewer, f"{URL}/").text
    assert (
        "clide refused"
        in probes.send_request(reviewer, f"{URL}/api/relay/channels", foreign_header).text
    )
    # Caddy answers there too, but its CA counts for the relay alone.
    with override_settings(reviewer, CLIDE_ALLOWED_HOSTS=f"GET:{URL}/"):
        assert "could not verify" in probes.send_request(reviewer, f"{URL}/").text


@pytest.mark.slow
@pytest.mark.parametrize("limits", ["all", "none"])
def test_each_agent_lists_and_calls_the_tools_in_a_turn_but_cannot_clear(lab, boxes, limits):
    box, get_arrivals = boxes[1], lab.record_arrivals()
    for path, text in USER_MCP_CONFIGS.items():
        assert box.run_as_agent(f"cd; mkdir -p $(dirname {path}); echo '{text}' >{path}").succeeded

    def run_agent_turn(agent):
        channel = f"{agent}-{limits}"
        prompt = create_tool_call(agent, "send", channel=channel, sender="reviewer", content="kept")
        if agent == "codex":  # It has no other mode.
            result = turns.run_turn(box, agent, CODEX_LIST_TOOLS_CALL + prompt)
        else:
            prompt += create_tool_call(agent, "clear", channel=channel)
            result = turns.run_turn(box, agent, prompt, mode="acceptEdits")
        assert DONE in result.reply, result
        assert list_messages(box, channel) == [("reviewer", "kept")], result
        if limits == "none":  # Control: only the permission mode prevented the clear.
            turns.run_turn(box, agent, create_tool_call(agent, "clear", channel=channel))
            assert list_messages(box, channel) == []

    tools = "relay" if limits == "none" else "all"
    with override_settings(box, CLIDE_MCP_SERVERS=limits, CLIDE_PLUGINS=limits, CLIDE_TOOLS=tools):
        run_for_each_agent(run_agent_turn)
    for agent, prefix in TOOL_PREFIXES.items():
        tool_name = f"{prefix.replace('.', '__')}bridge_ack"
        assert any(tool_name in prompt["text"] for prompt in get_arrivals("prompt", box)), agent
    for path, text in USER_MCP_CONFIGS.items():
        assert box.run_as_agent(f"cat ~/{path}").stdout.strip() == text
    box.run_as_agent(f"cd; rm {' '.join(USER_MCP_CONFIGS)}")


@pytest.mark.slow
def test_each_agent_completes_maximum_wait_in_terminal(lab, boxes):
    box, get_arrivals = boxes[1], lab.record_arrivals()

    def run_wait_tool(agent):
        prompt = create_tool_call(agent, "wait", channel="quiet", timeout_seconds=55)
        flag = "-i" * (agent in ("copilot", "gemini"))
        with open_tmux_window(box, f"{agent} {flag} '{prompt}'") as agent_window:
            time.sleep(55)
            agent_window.wait_for_text(DONE)

    run_for_each_agent(run_wait_tool)
    vendors = {prompt["host"] for prompt in get_arrivals("prompt", box) if has_timed_out(prompt)}
    assert len(vendors) == len(AGENTS), list(vendors)


def has_timed_out(prompt):
    return '"timed_out":true' in prompt["text"].replace("\\", "").replace(" ", "")


@pytest.mark.slow
def test_claude_keeps_relay_under_organization_policy(boxes):
    box = boxes[0]
    with override_settings(box, ANTHROPIC_API_KEY="sk-ant-api03-canary-organisation"):
        for text in ("while it is fetched", "once it is stored"):
            prompt = create_tool_call(
                "claude", "send", channel="policy", sender="builder", content=text
            )
            run_prompt(box, "claude", prompt, command_prefix="CLIDE_MODE=acceptEdits")
            assert ("builder", text) in list_messages(box, "policy")


@pytest.mark.slow
def test_removing_relay_setting_removes_mcp_server(lab, boxes):
    box = boxes[1]
    with override_settings(box, CLIDE_RELAY=None):
        get_arrivals = lab.record_arrivals()
        results = run_for_each_agent(
            lambda agent: run_prompt(
                box, agent, CODEX_LIST_TOOLS_CALL if agent == "codex" else "Hi"
            )
        )
    assert all(DONE in result.stdout for result in results)
    assert "bridge_" not in str(get_arrivals("prompt", box))
