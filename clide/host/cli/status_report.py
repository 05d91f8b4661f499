"""What `clide status` collects and prints."""

import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from typing import Any

from clide.catalog.providers import load_providers
from clide.host.cli import box, container_states, output, projects, sidecar
from clide.host.cli.imports import report as import_report
from clide.ipc import secret_scanner
from clide.runtime import paths
from clide.util.errors import ClideError, escape_text

_EXIT_STOPPED = 3
_USER_ORIGINS = ("CLIDE_ALLOWED_HOSTS", "grant")
_MAX_LISTED_COUNT = 20


def report_status(*, list_all: bool, as_json: bool) -> None:
    project = projects.get_selected_project()
    running_box = box.find_box(project)
    status: dict[str, Any] = {"running": bool(running_box), "settings": str(project.env_file)}
    if running_box:
        with ThreadPoolExecutor() as pool:
            containers = pool.submit(_list_containers, running_box)
            secrets = pool.submit(lambda: _get_secrets_status(containers.result()))
            imports = pool.submit(import_report.get_status, running_box)
            status |= running_box.run_control_command("status")
        is_redacting = status.pop("redacts_secrets", False)
        status["secrets"] = secrets.result() if is_redacting else {"state": "off", "files": []}
        status["import"] = imports.result()
        status["containers"] = container_states.get_service_states(containers.result())
        status["health"] = _describe_health(status["health"], status["containers"])
    if status.get("relay_served"):
        from clide.host.cli.box_relay import BoxRelay

        has_caddy = status["containers"]["caddy"] == container_states.RUNNING
        status["relay_url"] = BoxRelay(project).get_url() if has_caddy else None
    if as_json:
        output.print_json(status)
    else:
        _print_status(status, list_all)
    if not running_box:
        sys.exit(_EXIT_STOPPED)
    if status["health"] != "ok" or status["problem"]:
        sys.exit(1)


def _list_containers(web: box.Box) -> list[container_states.Container]:
    containers = container_states.list_containers()
    names = {c.project_name for c in containers if c.id == web.container}
    return [c for c in containers if c.project_name in names]


def _get_secrets_status(
    containers: list[container_states.Container],
) -> secret_scanner.ScannerStatus:
    for container in containers:
        if container.service == sidecar.SERVICE and container.state == container_states.RUNNING:
            scanner = sidecar.Sidecar(container.id, container.version_label)
            with suppress(ClideError):
                return scanner.send_request(paths.SECRETS_SOCKET, secret_scanner.GET_STATUS())
    return {"state": "unavailable", "files": []}


def _describe_secrets(secrets: dict[str, Any], list_all: bool) -> list[str]:
    files = secrets["files"] if list_all else secrets["files"][:_MAX_LISTED_COUNT]
    names = [escape_text(path) for path in files]
    if hidden_count := len(secrets["files"]) - len(files):
        names.append(f"{hidden_count} more shown by --all")
    summary = f"redacted in model requests: {', '.join(names)}" if names else "none found"
    return {
        "on": [summary],
        "incomplete": [summary, "a scan limit was reached, so others may be sent to the model"],
        "off": ["NOT redacted in model requests"],
        "unavailable": ["model requests are denied until `clide up` starts the scanner"],
    }[secrets["state"]]


def _describe_mount(mount: dict[str, Any]) -> str:
    access = "writable, not covered by undo" if mount["writable"] else "read-only"
    return escape_text(f"{mount['source']} at {mount['target']}, {access}")


def _describe_health(web_health: str, states: dict[str, str]) -> str:
    """`web_health` is the box's own report, which is newer than the engine's view of `web`."""
    others = {service: state for service, state in states.items() if service != "web"}
    if not (problems := container_states.describe_problems(others)):
        return web_health
    prefix = "" if web_health == "ok" else f"{web_health}; "
    return f"{prefix}containers: {', '.join(problems)}. Run `clide up`."


def _print_status(status: dict[str, Any], list_all: bool) -> None:
    rows = [("Settings", status["settings"])]
    if not status["running"]:
        output.print_table([], [*rows, ("Box", "stopped; `clide up` starts it")])
        return
    rows += [
        ("Health", status["health"]),
        ("Firewall", "on" if status["firewall"] else "OFF: everything is reachable"),
        ("Mode", status["mode"]),
    ]
    rows += [("Mount", _describe_mount(mount)) for mount in status.get("mounts", ())]
    rows += [("Secrets", line) for line in _describe_secrets(status["secrets"], list_all)]
    # The key is absent while an older version's box is still running.
    if status["firewall"] and "repositories" in status:
        fallback = "no repository; `clide allow repo:HOST/OWNER/NAME` adds one"
        rows.append(("Writable", ", ".join(status["repositories"]) or fallback))
    if status["firewall"] and (presets := status.get("detected_presets")):
        rows.append(("Detected", ", ".join(map(_format_detected_preset, presets))))
    if status["chat"]:
        rows.append(("Chat", ", ".join(status["chat"])))
    if status["relay"]:
        rows.append(("Relay", f"joined {status['relay']}"))
    if status["relay_served"]:
        url = status["relay_url"]
        rows.append(
            ("Relay", f"served at {url}" if url else "unreachable; `clide up` starts Caddy")
        )
    if status["problem"]:
        rows.append(("Not applied", status["problem"]))
    if pending_names := status["restart_needed"]:
        rows.append(("Restart", f"`clide up` applies {', '.join(pending_names)}"))
    rows += [("Unchecked", f"any account can be used on {host}") for host in status["waivers"]]
    rows += [("Note", note) for note in status["notes"]]
    rows += _format_import_rows(status["import"], list_all)
    output.print_table([], rows)
    print()
    output.print_table(["PROVIDER", "AGENTS", "LOGIN"], map(_format_login_row, status["logins"]))
    print()
    output.print_table(["ENTRY", "FROM", "UNTIL"], _format_entry_rows(status["entries"], list_all))


def _format_detected_preset(preset: dict[str, Any]) -> str:
    return f"{preset['preset']} for {preset['file']}{'' if preset['enabled'] else ' (denied)'}"


def _format_import_rows(report: dict[str, list[str]], list_all: bool) -> list[tuple[str, str]]:
    notes = report["notes"] if list_all else report["notes"][:_MAX_LISTED_COUNT]
    if hidden_count := len(report["notes"]) - len(notes):
        notes = [*notes, f"{hidden_count} more shown by --all"]
    rows = [("Imported", line) for line in report["imported"]]
    return rows + [("Import note", note) for note in notes]


def _format_login_row(login: dict[str, Any]) -> tuple[str, str, str]:
    source = {
        "key": f"{login['key']}, held outside the agent's reach",
        "own login": "own login, kept in the box",
        "none": f"none; run `clide login {login['provider']}`"
        if login["provider"] in load_providers()
        else "none; add its key to .env",
    }[login["source"]]
    return login["title"], ", ".join(login["clients"] or [login["provider"]]), source


def _format_entry_rows(entries: list[dict[str, Any]], list_all: bool) -> list[tuple[str, str, str]]:
    rows: list[tuple[str, str, str]] = []
    omitted_counts: Counter[str] = Counter()
    for entry in entries:
        origin, expires = entry["origin"], entry["expires"]
        if list_all or expires or (origin in _USER_ORIGINS and len(rows) < _MAX_LISTED_COUNT):
            until = f"{datetime.fromtimestamp(expires).astimezone():%F %T}" if expires else ""
            rows.append((entry["entry"], origin, until))
        else:
            omitted_counts[origin] += 1
    return rows + [
        (f"({count} shown by --all)", origin, "") for origin, count in omitted_counts.items()
    ]
