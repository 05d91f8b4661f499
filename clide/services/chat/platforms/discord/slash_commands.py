"""Registers the slash commands."""

from functools import partial
from typing import Any

import discord
from discord.http import Route

from clide.services.chat.platform import COMMANDS


async def register_commands(client: discord.Client) -> None:
    """Discord limits command creations per day, so unchanged definitions are not rewritten."""
    route = partial(Route, path="/applications/{app}/commands", app=client.application_id)
    if _normalize_definitions(await client.http.request(route("GET"))) != _normalize_definitions(
        _build_definitions()
    ):
        await client.http.request(route("PUT"), json=_build_definitions())


def _build_definitions() -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "description": spec.help,
            "options": [
                {
                    "type": 3,
                    "name": parameter,
                    "description": parameter,
                    "required": parameter in spec.required,
                }
                for parameter in spec.required + spec.optional
            ],
            # Available only in a server that the bot was invited to.
            "contexts": [0],
            "integration_types": [0],
        }
        for name, spec in COMMANDS.items()
    ]


def _normalize_definitions(commands: list[dict[str, Any]]) -> dict[str, object]:
    """Discord adds its own fields, and omits those that are empty or false."""
    return {
        command["name"]: (
            [command.get(key) for key in ("description", "contexts", "integration_types")],
            [
                (
                    option["type"],
                    option["name"],
                    option["description"],
                    bool(option.get("required")),
                )
                for option in command.get("options", ())
            ],
        )
        for command in commands
    }
