"""The adapter for a fictional agent."""

import json
from typing import Any

from clide.lib.agent_adapters import HOOK_PATH, LaunchConfig
from clide.lib.agent_adapters.headless import HeadlessSession
from clide.lib.guard.rules import Rules


def render_managed_files(rules: Rules) -> dict[str, str]:
    return {"acme.json": json.dumps({"hook": [HOOK_PATH, "acme"], "plugins": rules.plugins})}


def configure_launch(launch: LaunchConfig, rules: Rules) -> None:
    if rules.plugins is not None:
        launch.prepend_arguments("--no-sideloading")


class Session(HeadlessSession):
    missing_session_pattern = "Unknown session"

    def build_arguments(self) -> list[str]:
        return ["--json"]

    def handle_event(self, event: dict[str, Any]) -> None:
        self.append_text(event["text"])
        self.is_finished = True
