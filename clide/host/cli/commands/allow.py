from typing import Annotated

import typer

from clide.host.cli import allowed_hosts, box, live_settings, output, projects
from clide.host.cli.file_update import read_stable_content
from clide.host.cli.options import AsJson
from clide.lib.denials.access_state import get_allowed_seconds
from clide.policy import overlap, passthrough
from clide.policy.builder import describe_ineffective_rules
from clide.policy.entry import GRANT_ORIGIN
from clide.policy.syntax import parse_entry_list
from clide.util import console, durations, locks
from clide.util.errors import ConflictError, escape_text

_DEFERRED_SUFFIX = " from the box's next start, unless it was revoked in the panel"


def run_command(
    entry: Annotated[
        str,
        typer.Argument(help="For example example.com, db:5432, @rust or repo:github.com/me/app."),
    ],
    duration: Annotated[
        str | None,
        typer.Option("--for", metavar="TIME", help="Expire after TIME, such as 30m, 2h or 1d."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Add ENTRY to the allowlist, and wait until it is active."""
    entry_text, listing = overlap.parse_user_entry(entry)
    seconds = None if duration is None else durations.parse_duration(duration)
    allowed_seconds = seconds
    project = projects.get_selected_project()
    running_box = box.require_running_box() if seconds else box.find_box(project)
    if running_box:
        running_box.wait_for_boot()
    with locks.acquire_lock(project.directory):
        grants: set[str] = set()
        if running_box:
            status = running_box.run_control_command("status")
            if seconds or live_settings.is_reloadable(status):
                grants = {
                    row["entry"] for row in status["entries"] if row["origin"] == GRANT_ORIGIN
                }
            else:
                running_box = None
        revoked = parse_entry_list(" ".join(grants - {f"!{entry_text}"}), GRANT_ORIGIN).entries

        def add_entry(content: bytes) -> bytes:
            """A timed grant is only validated against .env, and is not written there."""
            settings = live_settings.parse_settings(content)
            if not seconds:
                content = allowed_hosts.add_entry(
                    allowed_hosts.remove_entry(content, f"!{entry_text}"), entry_text
                )
                settings = live_settings.parse_settings(content)
            elif f"!{entry_text}" in allowed_hosts.list_entries(content):
                raise ConflictError(
                    f"!{entry_text} in .env takes precedence over a timed grant. Allow it without"
                    " --for."
                )
            policy = settings.build_policy({})
            for new_entry in listing.entries:
                overlap.require_not_removed(new_entry, [*policy.all_entries, *revoked])
                passthrough.require_effective_entry(policy, new_entry)
            return content

        if running_box and seconds:
            content = add_entry(read_stable_content(project.env_file))
            status = running_box.run_control_command("grant", entry_text, str(seconds))
            allowed_seconds = get_allowed_seconds(
                entry_text, seconds, status["entries"], status["now"]
            )
        else:
            content = live_settings.update_settings(project, running_box, add_entry)
            if running_box and f"!{entry_text}" in grants:
                running_box.run_control_command("revoke", f"!{entry_text}")
    settings = live_settings.parse_settings(content)
    configured_entries = settings.clide_allowed_hosts.entries
    for new_entry in listing.entries:
        if new_entry.is_passthrough:
            listing.notes.append(
                f"{entry_text} {passthrough.get_caution(settings.build_policy({}), new_entry)}."
            )
        if new_entry.repository:
            listing.notes += describe_ineffective_rules(listing, settings.build_policy({}))
        listing.notes += (
            # Whether the paths of two rules overlap is not computed.
            f"{other} {'may still deny' if other.rule and new_entry.rule else 'still denies'} a"
            " part of it."
            for other in [*configured_entries, *revoked]
            if other.removes and overlap.find_allowing_entry(other, [new_entry])
        )
    for note in listing.notes:
        console.print_message(escape_text(note))
    if as_json:
        output.print_json(
            {"entry": entry_text, "seconds": allowed_seconds or None, "in_force": bool(running_box)}
        )
    elif allowed_seconds == seconds:
        suffix = f" for {duration}" if seconds else "" if running_box else _DEFERRED_SUFFIX
        print(f"{entry_text} is allowed{suffix}.")
    else:
        remaining = durations.format_approximate_duration(allowed_seconds or 0)
        period = f"for {remaining} more" if allowed_seconds else "permanently"
        print(f"{entry_text} is allowed {period}.")
        console.print_message(
            f"It was already allowed for longer than {duration}, and a grant shortens nothing."
            " To end that, run `clide deny`."
        )
