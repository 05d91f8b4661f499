"""Prints the listing of denials, in the same form on the host and in the box."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from clide.policy.reasons import POLICY_REASONS
from clide.util import durations
from clide.util.errors import escape_text
from clide.util.tables import print_table

if TYPE_CHECKING:
    from clide.lib.denials.listing import BlockedRow, Listing

_RECENT_ROW_COUNT, _FREQUENT_ROW_COUNT = 20, 10


def print_report(listing: "Listing", *, show_all: bool) -> None:
    rows = listing["blocked"]
    if not rows:
        print("Nothing is blocked.")
        return
    older = sorted(rows[:-_RECENT_ROW_COUNT], key=lambda row: -row["count"])
    omitted_rows = [] if show_all else older[_FREQUENT_ROW_COUNT:]
    visible_rows = [row for row in rows if row not in omitted_rows]
    print_table(
        ["NAME", "PORT", "COUNT", "LAST SEEN", "TO ALLOW IT"], map(_format_cells, visible_rows)
    )
    if any(row["protocol"] == "dns" and row["entry"] for row in visible_rows):
        print("\nA lookup has no port yet. A name opens 443 and 80; for another, add :PORT.")
    if omitted_rows:
        print(f"{len(omitted_rows)} older rows are shown with --all.")
    if listing["crowded_out"]:
        print(f"{listing['crowded_out']} more denials did not fit in this summary.")


def format_fix(command: str | None, note: str | None) -> str:
    """A note follows a command as a comment, so the whole cell can be pasted."""
    if command is None:
        return escape_text(f"no entry allows this: {note}")
    return f"{command}  # {escape_text(note)}" if note else command


def _format_cells(row: "BlockedRow") -> list[object]:
    name = f"{row['method']} {row['name']}{row['path']}" if row["path"] else row["name"]
    port = {"tcp": row["port"], "udp": f"{row['port']}/udp", "dns": "lookup"}
    age = datetime.now(UTC) - datetime.fromisoformat(row["last_seen"])
    field = row["field"]
    reason = f"{row['reason']}, in {field}" if field else row["reason"]
    # A command that lists the row's own host or request needs no explanation.
    needs_reason = field or not row["entry"] or row["reason"] not in POLICY_REASONS
    note = "; ".join(filter(None, (reason if needs_reason else None, row["note"])))
    return [
        name if len(name) <= 60 else f"{name[:29]}…{name[-30:]}",
        port.get(row["protocol"], row["protocol"]),
        row["count"],
        f"{durations.format_approximate_duration(age.total_seconds())} ago",
        format_fix(row["command"], note),
    ]
