"""Renders the gateway's configuration. Real keys go in map files, so no error can quote one."""

import resource
from collections.abc import Mapping, Sequence
from pathlib import Path

from clide.policy import credentials, joined_relay, names, reasons, rule
from clide.policy.accounts import Account
from clide.policy.allowlist import Policy
from clide.policy.guards import HANDLER_HEADER
from clide.policy.presets import list_public_log_hosts
from clide.policy.proxy import SYNTHETIC_NETWORK
from clide.runtime import paths
from firewall.common import layout
from firewall.common.layout import TARGET_FIELD
from firewall.common.templating import render_template
from firewall.gateway import files
from firewall.gateway.tables import (
    build_name_maps,
    format_map_rows,
    get_backend_name,
    render_registry_map,
    render_request_maps,
)

_MAX_OPEN_FILE_COUNT = 24_000


def render_gateway_config(
    policy: Policy,
    accounts: Sequence[Account],
    real_keys: Mapping[str, str],
    descriptors: Mapping[str, int],
    relay: joined_relay.Relay | None = None,
    directory: Path = paths.GATEWAY_CONFIG,
) -> dict[str, str]:
    """Map the name of each file in `directory` to its text."""
    tables = list(build_name_maps(policy, accounts))
    config = render_template(
        "firewall",
        "gateway/haproxy.cfg.j2",
        layout=layout,
        paths=paths,
        directory=directory,
        files=files,
        max_open_files=_MAX_OPEN_FILE_COUNT,
        max_connections=_get_max_connection_count(),
        fd=descriptors,
        policy=policy,
        tables=tables,
        accounts=accounts,
        relay=relay,
        synthetic_network=SYNTHETIC_NETWORK,
        target_field=hex(TARGET_FIELD),
        handler_header=HANDLER_HEADER,
        joined_relay=joined_relay,
        get_backend_name=get_backend_name,
        public_log_hosts=list_public_log_hosts(policy.entries),
        reasons=reasons,
        rule=rule,
        credentials=credentials,
        build_parameter_pattern=_build_parameter_pattern,
        name_pattern=rf"\A{names.PATTERN}\z",
    )
    active_keys = {key.name: real_keys[key.name] for a in accounts for key in a.keys if key.is_set}
    key_encodings = (
        encoding for key in active_keys.values() for encoding in credentials.list_key_encodings(key)
    )
    return {
        files.CONFIG: config,
        files.KEYS: format_map_rows(active_keys.items()),
        files.KEY_ENCODINGS: "".join(f"{encoding}\n" for encoding in key_encodings),
        **{table.file_name: table.format_rows() for table in tables},
        **render_request_maps(policy),
        "registry-accounts.map": render_registry_map(policy, accounts),
    }


def _get_max_connection_count() -> int:
    """HAProxy budgets 2.5 descriptors per connection. The rest are for rejecting excess clients."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    return min(hard_limit, _MAX_OPEN_FILE_COUNT) // 3


def _build_parameter_pattern(pattern: str) -> str:
    """Match a decoded query with a parameter `pattern`. Some servers ignore brackets around it."""
    return rf"(?i)(?:^|[&;])[\[\] ]*(?:{pattern})[\[\] ]*="
