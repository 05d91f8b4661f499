"""Compose files that `clide up` generates from the host's state, one for each concern."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clide.host.cli.compose import GENERATED_OVERLAYS
from clide.host.cli.projects import Project


def write_overlay(project: Project, name: str, model: Mapping[str, Any] | None) -> bool:
    """Write the overlay `name`, or delete it if `model` is None. Return whether it changed."""
    path = project.directory / GENERATED_OVERLAYS.replace("*", name)
    previous_text = path.read_text("utf-8") if path.exists() else None
    if model is None:
        path.unlink(missing_ok=True)
        return previous_text is not None
    # Compose would interpolate a $ in a path.
    text = json.dumps(model, indent=2, ensure_ascii=False).replace("$", "$$") + "\n"
    if text != previous_text:
        path.write_text(text, "utf-8")
    return text != previous_text


def make_bind_mount(source: Path, target: str, *, read_only: bool) -> dict[str, object]:
    return {"type": "bind", "source": str(source), "target": target, "read_only": read_only}
