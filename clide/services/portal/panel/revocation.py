"""Revokes an allowlist entry, and blocks until the change is active."""

from clide.ipc import controller
from clide.policy import overlap, passthrough
from clide.policy.allowlist import Policy
from clide.policy.entry import GRANT_ORIGIN
from clide.policy.presets import get_preset_state
from clide.policy.syntax import normalize_entry, parse_entry_list
from clide.runtime import paths
from clide.util.errors import ConflictError, NotFoundError, quote_text


def describe_remaining_effect(entry_text: str, policy: Policy) -> str | None:
    """Return a warning if another entry has the same effect as the removed grant."""
    entry_list, is_deny_entry = parse_entry_list(entry_text), entry_text.startswith("!")
    for name in entry_list.presets:
        if get_preset_state(policy.entries, name) == (not is_deny_entry):
            return f"@{name} is still {'off' if is_deny_entry else 'on'}. Change that in .env."
    for entry in entry_list.entries:
        if is_deny_entry and (other_entry := overlap.find_removal(entry, policy.all_entries)):
            return f"{other_entry} ({other_entry.origin}) still denies it."
        if entry.is_passthrough and policy.terminates_tls(str(entry.host)):
            continue
        if not is_deny_entry and (
            other_entry := overlap.find_allowing_entry(entry, policy.all_entries)
        ):
            return f"{other_entry} ({other_entry.origin}) still allows some or all of it."
    return None


def revoke_entry(user_input: str, user: str) -> str | None:
    """Remove a grant, or override any other entry with a `!` grant.

    Return a warning if another entry leaves the policy's effect unchanged.
    """
    entry_text = normalize_entry(user_input)
    origins = {
        row["origin"] for row in controller.read_status()["entries"] if row["entry"] == entry_text
    }
    if not origins:
        raise NotFoundError(
            f"{quote_text(entry_text)} is not in the allowlist. Give an entry as it is listed."
        )
    if entry_text.startswith("!") and GRANT_ORIGIN not in origins:
        raise ConflictError(
            f"{quote_text(entry_text)} comes from .env, which the panel cannot edit. Edit it there."
        )
    if origins == {GRANT_ORIGIN} or entry_text.startswith("!"):
        controller.revoke_entry(entry_text, user)
        return describe_remaining_effect(entry_text, Policy.from_json(paths.POLICY.read_text()))
    controller.grant_entry(f"!{entry_text.removeprefix(passthrough.PREFIX)}", 0, user)
    return None
