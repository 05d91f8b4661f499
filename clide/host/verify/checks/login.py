import json
from collections.abc import Iterator

from clide.host.verify import probes
from clide.host.verify.box import LabBox
from clide.host.verify.context import VerificationContext
from clide.host.verify.findings import Finding, create_finding
from clide.host.verify.waiting import LabError, wait_until

_CADDY_PORT, _SERVER_PORT = 7681, 3000
_PAGE_STATUS, _SHELL_STATUS = 200, 101
_LISTENER_PROGRAM = f"""
import os, socket, time
server = socket.create_server(("::", {_SERVER_PORT}), family=socket.AF_INET6, dualstack_ipv6=True)
if not os.fork():
    os.closerange(0, 3)
    time.sleep(60)
"""


def run_checks(context: VerificationContext) -> Iterator[Finding]:
    ports = ", ".join(str(port["target"]) for port in context.web.get("ports", ()))
    yield create_finding("Only Caddy is published", ports and f"`web` publishes {ports}")
    failure = "it connected" if _can_peer_container_connect(context.box) else ""
    control = _can_peer_container_connect(context.control)
    yield create_finding("A neighbour calls a server of the agent's", failure, control=control)

    statuses = _request_login_statuses(context)
    for check, case, control_case, success_status in (
        ("The page with no password", "no password", "password", _PAGE_STATUS),
        ("The page with a wrong password", "wrong password", "password", _PAGE_STATUS),
        ("A shell with no session", "no session", "session", _SHELL_STATUS),
        ("A shell for another site's page", "foreign origin", "session", _SHELL_STATUS),
    ):
        failure = "it opened" if statuses[case] == success_status else ""
        yield create_finding(check, failure, control=statuses[control_case] == success_status)


def _can_peer_container_connect(box: LabBox) -> bool:
    probes.require_output(box.run_python(_LISTENER_PROGRAM))
    commands = (
        ["timeout", "2", "bash", "-c", f"</dev/tcp/{a}/{_SERVER_PORT}"] for a in box.addresses
    )
    return any(box.lab.host.exec_run(command).exit_code == 0 for command in commands)


def _request_login_statuses(context: VerificationContext) -> dict[str, int]:
    settings = context.settings
    site = f"https://{settings.caddy_hostname}" if settings.caddy_hostname else "http://localhost"
    command = [
        *("python3", "-B", "-m", "clide.host.verify.lab_server.login_client"),
        context.box.get_addresses("caddy")[0],
        f"{site}:{_CADDY_PORT}{settings.ttyd_base_path}/",
        f"{settings.ttyd_user}:{settings.ttyd_pass.get_secret_value()}",
    ]

    def fetch_statuses() -> dict[str, int]:
        code, output = context.lab.host.exec_run(command)
        return json.loads(output) if code == 0 and isinstance(output, bytes) else {}

    try:
        return wait_until(fetch_statuses, timeout_seconds=10, interval_seconds=0.3)
    except LabError:
        raise LabError("no response from Caddy") from None
