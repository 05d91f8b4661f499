"""Runs the checks in order, and skips those that depend on a failed one."""

import os
from collections.abc import Iterator

from clide.host.cli import boot_settings, docker_client, projects
from clide.host.cli.compose import Compose
from clide.host.cli.doctor import host_checks, network_checks, probe_container
from clide.host.cli.doctor.diagnosis import Diagnosis
from clide.host.cli.prerequisites import engine_info
from clide.host.cli.startup import workspace
from clide.settings import terminal_access
from clide.settings.model import Settings
from clide.util.errors import ClideError, escape_text


def run_checks() -> Iterator[Diagnosis]:
    tool_diagnoses = [host_checks.check_engine(), host_checks.check_compose()]
    yield from tool_diagnoses
    if any(diagnosis.state == "FAIL" for diagnosis in tool_diagnoses):
        return
    yield from host_checks.check_rootless_limits(
        engine_info.detect_engine_kind(), engine_info.get_engine_info()
    )
    try:
        compose = Compose(projects.get_selected_project())
    except ClideError as error:
        yield Diagnosis(
            "Settings", "FAIL" if projects.ENV_FILE_VARIABLE in os.environ else "warn", str(error)
        )
        return
    try:
        settings = _load_settings(compose)
    except ClideError as error:
        yield Diagnosis("Settings", "FAIL", str(error))
        return
    yield Diagnosis("Settings", "ok", escape_text(str(compose.project.env_file)))
    yield from host_checks.check_ports(compose)
    try:
        yield from _run_container_checks(compose, settings)
    except ClideError as error:
        yield Diagnosis("Image", "FAIL", str(error))


def _load_settings(compose: Compose) -> Settings:
    web = compose.model["services"]["web"]
    settings = Settings.from_values(boot_settings.read_boot_settings(compose.project, web))
    terminal_access.require_login(settings)
    terminal_access.require_https_on_all_interfaces(settings)
    return settings


def _run_container_checks(compose: Compose, settings: Settings) -> Iterator[Diagnosis]:
    directory, workspace_error = compose.get_workspace(), ""
    # The first start creates the default workspace and sets its owner.
    is_uninitialized = not settings.project_dir and not (
        directory.is_dir() and any(directory.iterdir())
    )
    try:
        if not is_uninitialized:
            workspace.validate_workspace(directory, compose.project.directory)
    except ClideError as error:
        workspace_error = str(error)
    request = {
        "workspace": None if is_uninitialized or workspace_error else str(directory),
        "extra_ca": settings.clide_extra_ca,
        **network_checks.build_probe_request(settings),
    }
    with docker_client.open_client() as client:
        report = probe_container.run_probe(client, compose, request)

    kernel = report["kernel"]
    if "error" in kernel:
        yield Diagnosis("Kernel", "FAIL" if settings.clide_firewall else "warn", kernel["error"])
    elif kernel["notes"]:
        fix = "This allows no extra traffic. The host's modules are xt_NFLOG and xt_TPROXY."
        yield Diagnosis("Kernel", "warn", " ".join([*kernel["notes"], fix]))
    else:
        yield Diagnosis("Kernel", "ok", f"the firewall loads with iptables-{kernel['backend']}")

    if error_message := workspace_error or report["workspace"].get("error"):
        yield Diagnosis("Workspace", "FAIL", error_message)
    else:
        state = (
            "is created at the first start"
            if is_uninitialized
            else f"is usable by uid {report['workspace']['uid']}"
        )
        yield Diagnosis("Workspace", "ok", f"{directory} {state}")
    yield network_checks.check_dns(report["addresses"])
    yield network_checks.check_tls_trust(report["tls"], is_proxied=bool(settings.upstream_proxy))
