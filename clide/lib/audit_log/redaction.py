"""Removes the parts of an event in which a client may have put a secret. No I/O."""

import re

from clide.lib.audit_log.events import Event

REDACTION_MARK = "…"

# A Host header or a TLS name can be any text, such as a whole URL.
_USERINFO = re.compile(r"^.*@", re.DOTALL)
_AFTER_NAME = re.compile(r"[/?#;].*", re.DOTALL)
# Queries, also escaped by mistake, and parameters such as `;jsessionid=`.
_AFTER_PATH = re.compile(r"(?:[?#;]|%3[fb]|%23|&[\w.-]+=).*", re.DOTALL | re.IGNORECASE)
_USERINFO_IN_PATH = re.compile(r"(?<=://)[^/]*@")
# A field's path can hold the client's own keys, and is shown beside a command to paste.
_NOT_IN_FIELD = re.compile(r"[^\w.\[\]-].*", re.DOTALL | re.ASCII)
_TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?:sk-|gh[pousr]_|github_pat_|glpat-|AIza|xox[a-z]-|npm_|eyJ|bot\d+(?::|%3A))"
    r"[\w.-]{20,}"
)


def redact_event(event: Event) -> Event:
    if "name" in event:
        event = event | {
            "name": _USERINFO.sub(REDACTION_MARK, _AFTER_NAME.sub(REDACTION_MARK, event["name"]))
        }
    if "path" in event:
        path = _USERINFO_IN_PATH.sub(REDACTION_MARK, _AFTER_PATH.sub(REDACTION_MARK, event["path"]))
        event = event | {"path": _TOKEN.sub(REDACTION_MARK, path)}
    if "field" in event:
        event = event | {
            "field": _NOT_IN_FIELD.sub(REDACTION_MARK, _TOKEN.sub(REDACTION_MARK, event["field"]))
        }
    return event
