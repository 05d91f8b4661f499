"""For `clide doctor`: runs the boot's checks in a temporary container, and prints JSON."""

import socket
import ssl
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from clide.policy.allowlist import Policy
from clide.runtime import paths
from clide.util.errors import ClideError, InvalidSettingsError
from entrypoint.common import files
from entrypoint.provision import service_spec, services, settings_files, trust_store, workspace
from firewall.netfilter import startup

CheckResult = dict[str, Any]


def run_checks(request: Any) -> CheckResult:
    with ThreadPoolExecutor() as pool:
        addresses = dict(
            zip(request["names"], pool.map(_resolve_name, request["names"]), strict=True)
        )
    return {
        "addresses": addresses,
        "tls": _run_check(_check_tls, request["provider"], request["extra_ca"]),
        "workspace": _run_check(_check_workspace, request["workspace"], request["host_home"]),
        # Last, since the packet filter blocks all egress.
        "kernel": _run_check(_check_packet_filter),
    }


def _run_check(check: Callable[..., CheckResult], *arguments: object) -> CheckResult:
    try:
        return check(*arguments)
    except ClideError as error:
        return {"error": str(error)}


def _resolve_name(name: str) -> list[str]:
    try:
        return sorted({str(address_info[4][0]) for address_info in socket.getaddrinfo(name, None)})
    except OSError:
        return []


def _check_tls(host: str | None, extra_ca: str) -> CheckResult:
    """Perform only a TLS handshake, with the CAs that the gateway would trust."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    extra_cas = extra_ca and settings_files.read_extra_certificates(extra_ca)
    try:
        context.load_verify_locations(cadata=trust_store.read_public_cas() + extra_cas)
    except ssl.SSLError:
        raise InvalidSettingsError(
            "CLIDE_EXTRA_CA contains a damaged certificate. Export it again."
        ) from None
    if host is None:
        return {}
    try:
        with socket.create_connection((host, 443), 5) as connection:
            context.wrap_socket(connection, server_hostname=host).close()
    except ssl.SSLCertVerificationError as error:
        return {"host": host, "untrusted": error.verify_message}
    except OSError as error:
        return {"host": host, "unreachable": error.strerror or str(error)}
    return {"host": host}


def _check_workspace(project_dir: str | None, host_home: str) -> CheckResult:
    return {"uid": workspace.validate_workspace(project_dir, host_home).uid} if project_dir else {}


def _check_packet_filter() -> CheckResult:
    files.make_directory(paths.RUN)
    startup.require_net_admin()
    packet_filter = startup.setup_packet_filter(Policy([]), serves_tcp=False)
    descriptors = service_spec.open_sockets([services.RESOLVER], features=())
    with socket.socket(fileno=descriptors["dns-udp4"]) as resolver:
        startup.require_dns_redirect(resolver)
    return {
        "backend": packet_filter.families[0].backend,
        "notes": startup.list_kernel_limitations(packet_filter),
    }
