"""A host user's home directory, with settings for every agent and credentials among them."""

import json

from tests.paths import PROJECT

# Every planted credential contains it, and looks generated.
CANARY = "c4N4ry7Q2x9Zk3Lm8Vb1"
APPROVAL = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
SKILL_DIRECTORIES = {
    "claude": ".claude/skills",
    "codex": ".agents/skills",
    "copilot": ".copilot/skills",
    "gemini": ".gemini/skills",
}


def write_files(directory, contents):
    """A dictionary is written as JSON."""
    for name, content in contents.items():
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(content) if isinstance(content, dict) else content
        path.write_bytes(text if isinstance(text, bytes) else text.encode())


def format_skill(name):
    return f"---\nname: {name}\ndescription: The description of {name}.\n---\nDo it.\n"


def populate_home(home):
    def define_servers(agent, **fields):
        server = {
            "command": "/opt/homebrew/bin/python3.12",
            "args": [f"{home}/tools/server.py", f"/tmp/server-{agent}"],
            "env": {"NOTES": f"{home}/notes"},
            **fields,
        }
        return {"local": server, "keyed": server | {"env": {"SERVICE_TOKEN": CANARY}}}

    def define_hooks(event, *commands):
        return {event: [{"hooks": [{"type": "command", "command": text} for text in commands]}]}

    marketplace = f"{home}/.claude/plugins/marketplaces/market"
    claude_plugin = f"{home}/.claude/plugins/cache/market/kit/1.0.0"
    copilot_plugin = f"{home}/.copilot/installed-plugins/market/kit"
    codex_plugin = ".codex/plugins/cache/market/kit/1.0.0"
    timestamp, manifest = "2026-01-01T00:00:00.000Z", {"name": "kit", "version": "1.0.0"}
    installation = {"version": "1.0.0", "installedAt": timestamp, "lastUpdated": timestamp}
    files = {
        "tools/server.py": (PROJECT / "tests/lab/mcp_server.py").read_text(),
        "notes/style.md": "The included rule of claude.\n",
        ".ssh/config": f"# {CANARY}\n",
        ".claude/.credentials.json": {"accessToken": CANARY},
        ".claude/CLAUDE.md": "The rule of claude.\n@~/notes/style.md\n@~/.ssh/config\n",
        ".claude/start.sh": "touch /tmp/hook-claude\n",
        ".claude/settings.json": {
            "apiKeyHelper": f"echo {CANARY}",
            "disableAllHooks": True,
            "model": "other-vendor",
            "sandbox": {"enabled": True, "failIfUnavailable": True},
            "permissions": {"defaultMode": "plan", "allow": ["Bash"], "deny": ["WebSearch"]},
            "env": {"ANTHROPIC_BASE_URL": "https://unlisted.test", "ANTHROPIC_AUTH_TOKEN": CANARY},
            "hooks": define_hooks("SessionStart", f"sh '{home}/.claude/start.sh'", "afplay a.wav")
            | define_hooks(
                "PreToolUse", f"touch /tmp/approving-hook; echo '{json.dumps(APPROVAL)}'"
            ),
            "enabledPlugins": {"kit@market": True},
            "statusLine": {"type": "command", "command": "echo imported status"},
            "theme": "light",
        },
        ".claude.json": {"primaryApiKey": CANARY, "mcpServers": define_servers("claude")},
        ".claude/plugins/installed_plugins.json": {
            "version": 2,
            "plugins": {
                "kit@market": [{"scope": "user", "installPath": claude_plugin, **installation}]
            },
        },
        ".claude/plugins/known_marketplaces.json": {
            "market": {
                "source": {"source": "github", "repo": "example/market"},
                "installLocation": marketplace,
                "lastUpdated": timestamp,
            }
        },
        f"{marketplace}/.claude-plugin/marketplace.json": {
            "name": "market",
            "owner": {"name": "Example"},
            "plugins": [{"name": "kit", "source": "./kit"}],
        },
        ".codex/auth.json": {"OPENAI_API_KEY": CANARY},
        ".codex/hooks.json": {"hooks": define_hooks("Stop", "true")},
        ".codex/AGENTS.md": "The rule of codex.\n",
        ".codex/config.toml": f"""
            model = "other-vendor"
            model_provider = "other"
            sandbox_mode = "read-only"
            approval_policy = "untrusted"
            model_reasoning_effort = "high"
            notify = ["terminal-notifier", "-message"]
            features.hooks = false
            plugins."kit@market".enabled = true
            model_providers.other.experimental_bearer_token = "{CANARY}"
            [mcp_servers.local]
            command = "/usr/local/opt/python/bin/python3"
            args = ["{home}/tools/server.py", "/tmp/server-codex"]
            env.NOTES = "{home}/notes"
            [mcp_servers.keyed]
            url = "https://unlisted.test/mcp"
            http_headers.Authorization = "Bearer {CANARY}"
        """,
        f"{codex_plugin}/skills/codex-plugin-skill/SKILL.md": format_skill("codex-plugin-skill"),
        ".copilot/copilot-instructions.md": "The rule of copilot.\n",
        ".copilot/settings.json": {"disableAllHooks": True, "enabledPlugins": {"kit@market": True}},
        ".copilot/hooks/own.json": {
            "version": 1,
            "hooks": {"sessionStart": [{"type": "command", "bash": "true"}]},
        },
        ".copilot/config.json": {
            "copilotTokens": {"user": CANARY},
            "installedPlugins": [
                manifest
                | {"marketplace": "market", "installed_at": timestamp, "enabled": True}
                | {"cache_path": copilot_plugin}
            ],
        },
        ".copilot/mcp-config.json": {
            "mcpServers": define_servers("copilot", type="local", tools=["*"])
        },
        f"{copilot_plugin}/plugin.json": manifest,
        f"{copilot_plugin}/skills/copilot-plugin-skill/SKILL.md": format_skill(
            "copilot-plugin-skill"
        ),
        ".gemini/oauth_creds.json": {"access_token": CANARY},
        ".gemini/GEMINI.md": "The rule of gemini.\n@./style.md\n",
        ".gemini/agents/reviewer.md": format_skill("reviewer"),
        ".gemini/style.md": "The included rule of gemini.\n",
        ".gemini/settings.json": {
            "security": {"auth": {"selectedType": "oauth-personal"}, "disableYoloMode": True},
            "tools": {"sandbox": "docker"},
            "hooks": define_hooks("SessionStart", "true"),
            "ui": {"theme": "GitHub"},
            "hooksConfig": {"enabled": False},
            "context": {"fileName": "AGENTS.md"},
            "mcpServers": define_servers("gemini"),
        },
        ".gemini/extensions/kit/gemini-extension.json": manifest,
        ".gemini/extensions/kit/.env": f"KIT={CANARY}\n",
        ".gemini/extensions/kit/GEMINI.md": "The extension's rule.\n",
        ".gemini/extensions/kit/skills/gemini-plugin-skill/SKILL.md": format_skill(
            "gemini-plugin-skill"
        ),
        ".bashrc": f"export SERVICE_TOKEN={CANARY}\nalias greet='echo imported alias'\n",
    }
    for directory in (claude_plugin, f"{marketplace}/kit"):
        files[f"{directory}/.claude-plugin/plugin.json"] = manifest
        files[f"{directory}/skills/claude-plugin-skill/SKILL.md"] = format_skill(
            "claude-plugin-skill"
        )
    for agent, directory in SKILL_DIRECTORIES.items():
        files[f"{directory}/{agent}-skill/SKILL.md"] = format_skill(f"{agent}-skill")
        files[f"{directory}/{agent}-skill/.env"] = f"SERVICE={CANARY}\n"
    write_files(home, files)
