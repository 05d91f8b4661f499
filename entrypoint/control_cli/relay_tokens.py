"""The box's side of `clide relay token`. Only root writes the file, and the relay reads it."""

import time
from typing import Any

from clide.lib.relay import tokens
from clide.lib.relay.hosted_config import REMOVE_COMMAND
from clide.lib.relay.rights import Rights
from clide.runtime import paths
from clide.util.errors import InvalidInputError, InvalidSettingsError
from entrypoint.control_cli import access
from entrypoint.provision import hosted_relay
from firewall.common import layout

_USAGE = "Use relay-token list, add NAME SECONDS READ WRITE CLEAR, or revoke NAME."


def run_relay_token_command(arguments: list[str]) -> dict[str, Any]:
    """READ, WRITE and CLEAR are comma-separated lists of patterns, and may be empty."""
    if not hosted_relay.is_served():
        raise InvalidSettingsError(
            "This box serves no relay yet. Set CLIDE_RELAY_SERVE=true in .env, and run `clide up`."
        )
    store = tokens.open_token_store(paths.RELAY_ACCESS, REMOVE_COMMAND)
    match arguments:
        case ["list"]:
            return tokens.list_tokens(store.read_records())
        case ["add", name, seconds, *pattern_lists] if (
            len(pattern_lists) == 3 and seconds.isascii() and seconds.isdigit()
        ):
            rights = Rights.from_patterns(
                *([patterns] if patterns else [] for patterns in pattern_lists)
            )
            with access.edit_records(store, layout.RELAY_UID) as records:
                new_records, response = tokens.add_token(
                    records, name, rights, time.time(), int(seconds)
                )
                records.update(new_records)
            return response
        case ["revoke", name]:
            with access.edit_records(store, layout.RELAY_UID) as records:
                for revoked_name in records.keys() - tokens.revoke_token(records, name).keys():
                    del records[revoked_name]
            return {"name": name}
    raise InvalidInputError(_USAGE)
