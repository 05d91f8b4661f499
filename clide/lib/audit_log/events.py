"""Encodes an event as a JSON line for the log, and formats it as text for a terminal."""

import json
from datetime import UTC, datetime
from typing import Any

from clide.policy.reasons import INVALID_REQUEST
from clide.util.errors import escape_text, quote_text

VERSION = 1

# HAProxy writes a dash for an unknown value, and "Success" for no error.
_EMPTY_VALUES = ("", "-", "Success")

Event = dict[str, Any]


def format_timestamp(time: float) -> str:
    text = datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")


def encode_event(event: Event) -> str:
    return json.dumps(
        {"v": VERSION, **event, "time": format_timestamp(event["time"])}, separators=(",", ":")
    )


def remove_empty_fields(event: Event) -> Event:
    return {key: value for key, value in event.items() if value not in _EMPTY_VALUES}


def add_parser_denial(event: Event) -> Event:
    """HAProxy's parser rejects an invalid request before any rule can set a reason."""
    other_fields = {key: value for key, value in event.items() if key != "ending"}
    is_parser_denial = event.get("ending") == "PR" and "fault" not in event
    return (
        other_fields | {"verdict": "refused", "reason": INVALID_REQUEST}
        if is_parser_denial
        else other_fields
    )


def format_notable_event(event: Event) -> str | None:
    """Return None for routine traffic, which is written only to the log file."""
    is_routine = event["event"] == "web" and event["verdict"] == "allowed" and "fault" not in event
    is_client_abort = event.get("verdict") == "failed" and "failure" not in event.get("fault", "")
    is_client_abort &= "reason" not in event
    return None if is_routine or is_client_abort else format_event(event)


def format_event(event: Event) -> str:
    if event["event"] == "lost":
        return f"audit: {event.get('count', 'some')} events were lost"
    reason = escape_text(f": {event['reason']}") if "reason" in event else ""
    reason += f", in {quote_text(event['field'], 256)}" if "field" in event else ""
    if "required_entry" in event:
        reason += f", needs {quote_text(event['required_entry'], 256)}"
    reason += f" ({event['count']} more times)" if "count" in event else ""
    if event["event"] == "login":
        user = f" as {quote_text(event['user'])}" if "user" in event else ""
        return f"login {event['verdict']}{user} from {quote_text(event.get('client', ''))}{reason}"
    if event["event"] == "relay":
        return f"relay {event['verdict']} from {quote_text(event.get('client', ''))}{reason}"
    if event["event"] == "veto":
        path = f" {quote_text(event['path'], 256)}" if "path" in event else ""
        caller = escape_text(f"{event.get('agent', '')} {event.get('tool', '')}".strip())
        return f"guard refused {caller}{path}{reason}"
    if event["event"] == "secret":
        source = f" of {quote_text(event['file'], 256)}" if event.get("file") else ""
        variable, host = quote_text(event.get("variable", "")), quote_text(event.get("name", ""))
        return f"secret {variable}{source} redacted in a request to {host}"
    if event["event"] == "undo":
        user = quote_text(event.get("user", ""))
        return f"undo by {user} to checkpoint {event.get('checkpoint')}{reason}"
    if event["event"] == "chat":
        channel = f" in {quote_text(event['place'])}" if "place" in event else ""
        return f"chat {event['verdict']}, from {quote_text(event.get('user', ''))}{channel}{reason}"
    if event["event"] == "halt":
        return f"halt by {quote_text(event.get('user', ''))}{reason}"
    if event["event"] == "turn":
        return _format_turn(event) + reason
    if event["event"] == "settings":
        labels = {"names": "changed", "added": "added", "removed": "removed"}
        details = (f"{labels[n]} {quote_text(event[n], 256)}" for n in labels if n in event)
        return ", ".join([f"settings {event['verdict']}", *details]) + reason
    if event["event"] in ("request", "grant"):
        entry = quote_text(event.get("entry", ""), 256)
        user = f" by {quote_text(event['user'])}" if "user" in event else ""
        return f"{event['event']} {event['verdict']}{user}: {entry}{reason}"
    if event["verdict"] != "refused" and "fault" in event:
        origin = quote_text(event.get("name") or event.get("address", ""))
        return f"web failed: {origin}: {escape_text(event['fault'])}{reason}"
    target = quote_text(event["name"], 256) if "name" in event else event.get("address", "")
    port = f" port {event['port']}" if "port" in event else ""
    request = " " + quote_text(f"{event.get('method')} {event['path']}") if "path" in event else ""
    kind = event.get("protocol", event["event"])
    return f"{kind} {event['verdict']}: {target}{port}{request}{reason}"


def _format_turn(event: Event) -> str:
    if "user" not in event:
        return f"turn {event['verdict']}"
    formats = {
        "agent": "{}",
        "mode": "{}",
        "seconds": "{:,.1f} s",
        "cost_usd": "${:,.4f}",
        "tokens": "{:,} tokens",
        "premium_requests": "premium requests: {:g}",
    }
    details = ", ".join(
        template.format(event[name]) for name, template in formats.items() if name in event
    )
    sender = f"{quote_text(event['user'])} in {quote_text(event.get('conversation', ''))}"
    return f"turn {event['verdict']} for {sender}: {escape_text(details)}"
