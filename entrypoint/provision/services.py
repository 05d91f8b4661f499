"""Declares every service: its uid, command, sockets, directories and health probe."""

import socket
import sys

from clide.runtime import paths
from entrypoint.common.listeners import (
    Feature,
    IpSocket,
    NflogSocket,
    UnixSocket,
    declare_loopback_sockets,
)
from entrypoint.provision import probes
from entrypoint.provision.service_spec import DirectorySpec, ServiceSpec
from firewall.common import layout
from firewall.gateway.files import CONFIG


def _build_python_command(module: str, *arguments: object) -> str:
    return " ".join(map(str, [sys.executable, "-I", "-m", module, *arguments]))


def _declare_probe_socket(service: str) -> UnixSocket:
    return UnixSocket(f"{service}-probe", paths.get_probe_socket(service))


def _make_health_probe(service: str) -> probes.Probe:
    return probes.make_rpc_probe(paths.get_probe_socket(service))


PORTAL = ServiceSpec(
    "portal",
    layout.PORTAL_UID,
    _build_python_command("clide.services.portal", paths.PORTAL_CONFIG),
    sockets=(
        UnixSocket("portal-unix", paths.PORTAL_SOCKET, group=layout.CADDY_UID),
        IpSocket("portal-tcp", "", layout.PORTAL_PORT, feature=Feature.PORTAL_TCP),
    ),
    directories=(
        DirectorySpec(paths.ACCESS, 0o750, group=layout.PORTAL_UID),
        DirectorySpec(paths.PORTAL_STATE, 0o700, owner=layout.PORTAL_UID),
        DirectorySpec(paths.PORTAL_SCRATCH, 0o700, owner=layout.PORTAL_UID),
        DirectorySpec(paths.UPLOADS, owner=layout.PORTAL_UID),
    ),
    probe=probes.probe_portal,
)
TTYD = ServiceSpec(
    "ttyd",
    0,  # Until clide-enter changes to the agent's.
    f"/usr/local/bin/clide-enter ttyd --writable --debug 0 --interface {paths.TERMINAL_SOCKET}"
    " --url-arg /usr/local/bin/clide-terminal",
    # Set-group-id, so that ttyd's socket belongs to the portal's group.
    directories=(DirectorySpec(paths.TERMINAL_SOCKET.parent, 0o2750, None, layout.PORTAL_UID),),
    probe=probes.probe_ttyd,
    audit_pipe=None,
    has_trusted_output=False,
)
AUDIT = ServiceSpec(
    "audit",
    layout.AUDIT_UID,
    _build_python_command("clide.services.audit", paths.AUDIT),
    sockets=(
        _declare_probe_socket("audit"),
        NflogSocket("audit-kernel", layout.NFLOG_GROUP, Feature.FIREWALL),
    ),
    directories=(
        # Set-group-id, so that root's group can read the log.
        DirectorySpec(paths.AUDIT, 0o2750, owner=layout.AUDIT_UID),
        DirectorySpec(paths.DENIAL_SUMMARY.parent, owner=layout.AUDIT_UID),
    ),
    probe=_make_health_probe("audit"),
    audit_pipe="audit-read",
)
APPROVALS = ServiceSpec(
    "approvals",
    layout.APPROVALS_UID,
    _build_python_command("clide.services.approvals"),
    sockets=(
        UnixSocket("approvals-agent", paths.ACCESS_REQUEST_SOCKET, is_public=True),
        UnixSocket("approvals-operator", paths.ACCESS_DECISION_SOCKET, group=layout.OPERATOR_GID),
        _declare_probe_socket("approvals"),
    ),
    probe=_make_health_probe("approvals"),
    is_on_demand=True,
)
CHAT = ServiceSpec(
    "chat",
    layout.CHAT_UID,
    _build_python_command("clide.services.chat"),
    sockets=(
        _declare_probe_socket("chat"),
        UnixSocket("chat-posts", paths.POSTS_SOCKET, is_public=True, kind=socket.SOCK_SEQPACKET),
        UnixSocket("chat-tasks", paths.TASKS_SOCKET, group=layout.PORTAL_UID),
    ),
    directories=(
        DirectorySpec(paths.CHAT_STATE, 0o700, owner=layout.CHAT_UID),
        DirectorySpec(paths.INBOX, owner=layout.CHAT_UID),
    ),
    probe=probes.DeferredProbe(_make_health_probe("chat")),
    is_on_demand=True,
    activates="turns",
)
SPAWNER = ServiceSpec(
    "turns",
    0,
    _build_python_command("entrypoint.spawner"),
    sockets=(
        UnixSocket("turns-orders", paths.TURNS_SOCKET, group=layout.CHAT_UID),
        _declare_probe_socket("turns"),
    ),
    probe=_make_health_probe("turns"),
    audit_pipe=None,
    is_on_demand=True,
)
RESOLVER = ServiceSpec(
    "resolver",
    layout.RESOLVER_UID,
    _build_python_command("firewall.resolver"),
    sockets=(
        IpSocket("dns-gateway", "127.0.0.1", layout.GATEWAY_DNS_PORT, socket.SOCK_DGRAM),
        *declare_loopback_sockets("dns-udp", layout.DNS_PORT, socket.SOCK_DGRAM),
        *declare_loopback_sockets("dns-tcp", layout.DNS_PORT),
    ),
    probe=probes.probe_resolver,
    feature=Feature.FIREWALL,
)
CONTROLLER = ServiceSpec(
    "keeper",
    0,
    _build_python_command("entrypoint.controller"),
    sockets=(
        UnixSocket("keeper-leases", paths.LEASE_SOCKET, group=layout.RESOLVER_UID),
        UnixSocket("keeper-control", paths.CONTROL_SOCKET, group=layout.OPERATOR_GID),
        _declare_probe_socket("keeper"),
    ),
    probe=_make_health_probe("keeper"),
    feature=Feature.FIREWALL,
)
GATEWAY = ServiceSpec(
    "gateway",
    layout.GATEWAY_UID,
    # With a higher priority than the agent's, it would preempt at each packet and slow downloads
    # by 15%. The library is firewall/gateway/generated_certificates.c.
    f"/usr/bin/nice -n 19 /usr/bin/env LD_PRELOAD={paths.LIBRARIES}/libclide-gateway.so"
    f" /usr/sbin/haproxy -W -S {paths.GATEWAY_MASTER_SOCKET},mode,666"
    f" -f {paths.GATEWAY_CONFIG / CONFIG}",
    sockets=(
        _declare_probe_socket("gateway"),
        UnixSocket("gateway-handover", paths.TLS_TERMINATION_SOCKET, group=layout.GATEWAY_UID),
        UnixSocket("gateway-checked", paths.INSPECTED_SOCKET, group=layout.INSPECTOR_UID),
        UnixSocket("gateway-view", paths.RELAY_VIEW_SOCKET, group=layout.PORTAL_UID),
        IpSocket("gateway-chat", "127.0.0.1", layout.CHAT_PORT),
        *(
            spec
            for route, port in layout.GATEWAY_PORTS.items()
            for spec in declare_loopback_sockets(f"gateway-{route}", port)
        ),
    ),
    # Root has access as the owner. The engine gives gid 0 to any uid that it does not know.
    directories=(
        DirectorySpec(paths.GATEWAY_MASTER_SOCKET.parent, 0o770, group=layout.GATEWAY_UID),
    ),
    probe=probes.GatewayProbe(),
    feature=Feature.FIREWALL,
)
INSPECTOR = ServiceSpec(
    "inspector",
    layout.INSPECTOR_UID,
    # Otherwise malloc unmaps each large body, and the next one pays for the page faults.
    "/usr/bin/env MALLOC_MMAP_THRESHOLD_=8388608 MALLOC_TRIM_THRESHOLD_=16777216 "
    + _build_python_command("clide.services.inspector"),
    sockets=(
        UnixSocket("inspector-requests", paths.INSPECTOR_SOCKET, group=layout.GATEWAY_UID),
        _declare_probe_socket("inspector"),
    ),
    probe=_make_health_probe("inspector"),
    feature=Feature.FIREWALL,
    is_on_demand=True,
)
RELAY = ServiceSpec(
    "relay",
    layout.RELAY_UID,
    _build_python_command("clide.services.relay", paths.RELAY_CONFIG),
    sockets=(
        UnixSocket("relay-caddy", paths.RELAY_SOCKET, group=layout.CADDY_UID),
        UnixSocket("relay-watch", paths.RELAY_WATCH_SOCKET, group=layout.PORTAL_UID),
    ),
    directories=(
        DirectorySpec(paths.RELAY_STATE, 0o700, owner=layout.RELAY_UID),
        DirectorySpec(paths.RELAY_ACCESS, 0o750, group=layout.RELAY_UID),
    ),
    probe=probes.DeferredProbe(probes.probe_relay),
    feature=Feature.RELAY,
)
TUNNEL = ServiceSpec(
    "tunnel",
    layout.TUNNEL_UID,
    _build_python_command("firewall.tunnel"),
    sockets=(
        UnixSocket("tunnel-streams", paths.TUNNEL_SOCKET, group=layout.GATEWAY_UID),
        _declare_probe_socket("tunnel"),
    ),
    probe=_make_health_probe("tunnel"),
    feature=Feature.PROXY,
)
# Its arguments are the names of the services to probe.
WATCHDOG = ServiceSpec(
    "watchdog",
    0,
    _build_python_command("entrypoint.watchdog"),
    sockets=(UnixSocket("watchdog-halt", paths.HALT_SOCKET, group=layout.PORTAL_UID),),
)
# Applies an edited login and chat settings where there is no controller.
LOGIN_WATCHER = ServiceSpec(
    "login",
    0,
    _build_python_command("entrypoint.login_watcher"),
    feature=Feature.NO_FIREWALL,
    audit_pipe=None,
)
# In the order of their start.
WEB_SERVICES = (
    *(PORTAL, TTYD, AUDIT, APPROVALS, CHAT, SPAWNER),
    *(RESOLVER, CONTROLLER, GATEWAY, INSPECTOR),
    *(RELAY, TUNNEL, WATCHDOG, LOGIN_WATCHER),
)

# Each has its own process in the `checkpoints` container, so a long checkpoint delays no other.
SIDECAR_SERVICES = (
    ServiceSpec(
        "checkpoints",
        None,
        "clide.sidecar.checkpoints.service",
        sockets=(
            UnixSocket("operator", paths.CHECKPOINTS_SOCKET, group=layout.OPERATOR_GID),
            UnixSocket("agent", paths.BEFORE_RUN_SOCKET, is_public=True),
            UnixSocket("pause", paths.PAUSE_SOCKET),
        ),
        probe=probes.DeferredProbe(probes.make_rpc_probe(paths.CHECKPOINTS_SOCKET)),
        feature=Feature.SIDECAR,
    ),
    ServiceSpec(
        "gitwatch",
        None,
        "clide.sidecar.gitwatch.service",
        sockets=(UnixSocket("gitwatch", paths.GITWATCH_SOCKET, group=layout.PORTAL_UID),),
        probe=probes.DeferredProbe(probes.make_rpc_probe(paths.GITWATCH_SOCKET)),
        feature=Feature.SIDECAR,
    ),
    ServiceSpec(
        "secrets",
        None,
        "clide.sidecar.secret_scanner.service",
        sockets=(UnixSocket("secrets", paths.SECRETS_SOCKET, group=layout.INSPECTOR_UID),),
        directories=(
            DirectorySpec(paths.REDACTED_PATHS.parent, 0o711, owner=layout.INSPECTOR_UID),
        ),
        feature=Feature.SIDECAR,
        is_on_demand=True,
    ),
)
SERVICES_BY_NAME = {service.name: service for service in (*WEB_SERVICES, *SIDECAR_SERVICES)}
