"""Sets up the packet filter, and writes the configuration of the gateway and the tunnel."""

import json
import os
import secrets
import shutil
import socket
from collections.abc import Sequence
from dataclasses import asdict

from clide.policy.accounts import Account
from clide.policy.allowlist import Policy
from clide.policy.proxy import SYNTHETIC_NETWORK
from clide.runtime import paths
from clide.settings.model import Settings
from clide.util.config_json import encode_config
from entrypoint.common import files
from entrypoint.common.listeners import Descriptors, Feature
from entrypoint.provision.state import BootState
from firewall.common import layout
from firewall.gateway import files as gateway_files
from firewall.gateway.certificate_authority import CertificateAuthority
from firewall.gateway.config import render_gateway_config
from firewall.netfilter import packet_filter, startup

_CONFIG_PREFIX = "gateway-config-"
_NEW_SYMLINK = "symlink.new"


def start_packet_filter(policy: Policy, *, serves_tcp: bool) -> tuple[set[Feature], list[str]]:
    """Return the features that this kernel provides, and a note for each that it lacks."""
    startup.require_net_admin()
    active_filter = startup.setup_packet_filter(policy, serves_tcp=serves_tcp)
    files.write_file(paths.PACKET_FILTER, encode_config(active_filter))
    features = {Feature.IPV6} if 6 in active_filter.routed_versions else set()
    return features, startup.list_kernel_limitations(active_filter)


def require_dns_redirect(descriptors: Descriptors) -> None:
    with socket.socket(fileno=os.dup(descriptors["dns-udp4"])) as resolver:
        startup.require_dns_redirect(resolver)


def prepare_tunnel(settings: Settings) -> None:
    """Write the tunnel's configuration, or remove it if there is no upstream proxy."""
    if not (proxy := settings.upstream_proxy):
        paths.TUNNEL_CONFIG.unlink(missing_ok=True)
        return
    packet_filter.add_local_route(str(SYNTHETIC_NETWORK))
    config = {"version": 1, "host": proxy.host, "port": proxy.port, **asdict(settings.proxy_login)}
    files.write_file(paths.TUNNEL_CONFIG, json.dumps(config), mode=0o640, group=layout.TUNNEL_UID)


def load_certificate_authority() -> CertificateAuthority:
    files.make_directory(paths.CERTIFICATE_AUTHORITY, 0o700)
    return CertificateAuthority.load_or_create(paths.CERTIFICATE_AUTHORITY)


def write_gateway_config(
    settings: Settings, policy: Policy, accounts: Sequence[Account], boot: BootState
) -> None:
    """Write a new directory and swap one symlink, so that HAProxy never reads a mixed version."""
    directory = paths.GATEWAY_CONFIG.with_name(f"{_CONFIG_PREFIX}{secrets.token_hex(4)}")
    signer = load_certificate_authority()
    real_keys = {name: key.get_secret_value() for name, key in settings.real_keys.items()}
    descriptors = boot.gateway_descriptors
    texts = render_gateway_config(
        policy, accounts, real_keys, descriptors, settings.relay, directory
    )
    texts[gateway_files.ORIGIN_CAS] = boot.origin_authorities
    texts[gateway_files.RELAY_CAS] = boot.relay_authorities or boot.origin_authorities
    texts[gateway_files.SIGNING_CA] = signer.pem_path.read_text()
    terminated_hosts = {str(e.host) for e in policy.entries if e.host in policy.inspected}
    # GitHub's 140 storage accounts would enlarge every handshake, and they have no HTTP/2.
    terminated_hosts = {
        host for host in terminated_hosts if not host.endswith(".blob.core.windows.net")
    }
    for index, leaf_pem in enumerate(signer.issue_leaf_certificates(terminated_hosts)):
        texts[f"{gateway_files.LEAF_CERTIFICATES}/{index}.pem"] = leaf_pem

    try:
        for path in (directory, directory / gateway_files.LEAF_CERTIFICATES):
            files.make_directory(path, 0o750, group=layout.GATEWAY_UID)
        for name, text in texts.items():
            files.write_file(directory / name, text, mode=0o640, group=layout.GATEWAY_UID)
        (directory / _NEW_SYMLINK).symlink_to(directory)
        (directory / _NEW_SYMLINK).replace(paths.GATEWAY_CONFIG)
    finally:
        _remove_unused_configs()


def remove_gateway_config() -> None:
    """HAProxy cannot start again until the next `write_gateway_config`."""
    paths.GATEWAY_CONFIG.unlink(missing_ok=True)
    _remove_unused_configs()


def _remove_unused_configs() -> None:
    for directory in paths.RUN.glob(f"{_CONFIG_PREFIX}*"):
        if directory != paths.GATEWAY_CONFIG.resolve():
            shutil.rmtree(directory)
