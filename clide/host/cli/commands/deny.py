from typing import Annotated, Any

import typer

from clide.catalog.providers import load_presets
from clide.host.cli import allowed_hosts, live_settings, output, passthrough_entries, projects
from clide.host.cli.box import Box
from clide.host.cli.options import AsJson
from clide.policy import overlap, passthrough
from clide.policy.entry import GRANT_ORIGIN
from clide.policy.syntax import EntryList, parse_entry
from clide.settings.model import Settings
from clide.util import console, locks
from clide.util.errors import ClideError, escape_text


def run_command(
    entry: Annotated[
        str,
        typer.Argument(help="For example example.com, db:5432, @rust or repo:github.com/me/app."),
    ],
    as_json: AsJson = False,
) -> None:
    """Deny ENTRY, close its connections, and wait until that is active."""
    if passthrough_entries.is_passthrough(entry):
        passthrough_entries.remove_entry(entry, as_json=as_json)
        return
    entry_text, listing = overlap.parse_user_entry(entry, is_removal=True)
    project = projects.get_selected_project()
    running_box = live_settings.find_reloadable_box(project)
    with locks.acquire_lock(project.directory):
        # Revoke first, so that an error in .env cannot keep a grant active.
        status = _revoke_grant(running_box, entry_text) if running_box else None
        if running_box and status:
            granted = (row["entry"] for row in status["entries"] if row["origin"] == GRANT_ORIGIN)
            for grant in passthrough.filter_denied_entries(granted, listing.entries):
                status = status and _revoke_grant(running_box, grant)
        reason: str | None = None

        def remove_entry(old_content: bytes) -> bytes:
            nonlocal reason
            live_settings.parse_settings(old_content)
            content = allowed_hosts.remove_entry(old_content, entry_text)
            for other in passthrough.filter_denied_entries(
                allowed_hosts.list_entries(content), listing.entries
            ):
                content = allowed_hosts.remove_entry(content, other)
            was_listed = content != old_content or bool(status and status["revoked"])
            reason = _find_deny_reason(
                listing, live_settings.parse_settings(content), status, was_listed
            )
            return allowed_hosts.add_entry(content, f"!{entry_text}") if reason else content

        live_settings.update_settings(project, running_box, remove_entry)
    for note in listing.notes:
        console.print_message(escape_text(note))
    if as_json:
        added = f"!{entry_text}" if reason else None
        output.print_json({"entry": entry_text, "added": added, "in_force": bool(running_box)})
    else:
        explanation = (
            f" .env now lists !{entry_text}, since {escape_text(reason)}." if reason else ""
        )
        suffix = "" if running_box else " from the box's next start"
        print(f"{entry_text} is denied{suffix}.{explanation}")


def _revoke_grant(running_box: Box, entry: str) -> Any:
    """Return the box's status. After a failure it is None, so .env gets a `!` entry instead."""
    try:
        return running_box.run_control_command("revoke", entry)
    except ClideError as error:
        console.print_message(f"Cannot confirm that the box holds no grant for {entry}. {error}")
        return None


def _find_deny_reason(
    listing: EntryList, settings: Settings, status: Any, was_listed: bool
) -> str | None:
    """Return why .env needs a `!` entry for `listing`, or None if removing the entry suffices."""
    reason = explain_remaining_access(listing, settings, status)
    if reason or was_listed:
        return reason
    for entry in listing.entries:
        if overlap.find_removal(entry, settings.clide_allowed_hosts.entries):
            continue
        if entry.repository:
            return "a request rule, or a remote that is its fork, could allow writes to it"
        if not isinstance(entry.host, str):
            return "a listed name could resolve to it"
    return None


def explain_remaining_access(denied: EntryList, settings: Settings, status: Any) -> str | None:
    """`status` adds what only the box knows: its grants and its package mirrors."""
    entries = list(settings.build_policy({}).all_entries)
    if denied.entries and overlap.find_removal(denied.entries[0], entries):
        return None
    if any(load_presets()[name].built_in for name in denied.presets):
        return "it is built in"
    if status is None:
        return "the box may hold a grant for it, and cannot be asked now"
    for preset in status.get("detected_presets", ()):
        if preset["preset"].removeprefix("@") in denied.presets:
            return f"{preset['file']} would enable it"
    entries += [
        parse_entry(row["entry"], row["origin"])
        for row in status["entries"]
        if row["origin"] != allowed_hosts.SETTING_NAME and "@" not in row["entry"][:2]
    ]
    for entry in denied.entries:
        if other := overlap.find_allowing_entry(entry, entries):
            return f"{other} ({other.origin}) would allow it"
    return None
