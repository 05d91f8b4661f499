"""`clide deny passthrough:HOST`, which removes that entry and leaves the host's other entries."""

import json

from clide.host.cli import allowed_hosts, live_settings, output, projects
from clide.policy import overlap
from clide.policy.allowlist import Policy
from clide.policy.syntax import parse_entry
from clide.util import locks
from clide.util.errors import ConflictError


def is_passthrough(user_input: str) -> bool:
    try:
        return parse_entry(user_input.strip()).is_passthrough
    except ValueError:
        return False


def remove_entry(user_input: str, *, as_json: bool) -> None:
    entry_text, listing = overlap.parse_user_entry(user_input)
    host, project = str(listing.entries[0].host), projects.get_selected_project()
    running_box = live_settings.find_reloadable_box(project)
    with locks.acquire_lock(project.directory):
        if running_box:
            running_box.require_same_version()
            running_box.run_control_command("revoke", entry_text)
        content = live_settings.update_settings(
            project, running_box, lambda content: allowed_hosts.remove_entry(content, entry_text)
        )
    if running_box:
        policy = Policy.from_json(json.dumps(running_box.run_control_command("policy")))
    else:
        policy = live_settings.parse_settings(content).build_policy({})
    _require_tls_termination(policy, host, entry_text)
    if as_json:
        output.print_json({"entry": entry_text, "added": None, "in_force": bool(running_box)})
        return
    caveat = "" if running_box else " from .env, but a stopped box may still have a grant for it"
    other_entry = overlap.find_allowing_entry(listing.entries[0], policy.entries)
    remainder = (
        f" {other_entry} still allows the host, with its TLS terminated." if other_entry else ""
    )
    print(f"{entry_text} is removed{caveat}.{remainder}")


def _require_tls_termination(policy: Policy, host: str, entry_text: str) -> None:
    if not policy.terminates_tls(host) and policy.get_open_ports(host):
        other_entry = next(
            (entry for entry in policy.find_entries(host) if entry.is_passthrough), None
        )
        raise ConflictError(
            f"{entry_text} is removed, but {other_entry or 'CLIDE_INSPECT=auto'} still passes TLS"
            f" through to {host}. Remove that too, or run `clide deny {host}`."
        )
