"""Checks DNS answers and TLS certificates, as seen from a container."""

from collections.abc import Mapping, Sequence
from ipaddress import ip_address, ip_network

from clide.host.cli.doctor.diagnosis import Diagnosis
from clide.settings.model import Settings

_MAX_NAME_COUNT = 4
_FAKE_IP_NETWORK = ip_network("198.18.0.0/15")


def build_probe_request(settings: Settings) -> dict[str, object]:
    """Select only names that the box may resolve, and one provider for a TLS handshake."""
    policy = settings.build_policy({})
    built_in = (
        account.names[0] for account in settings.list_accounts() if account.provider.built_in
    )
    provider = next((name for name in built_in if policy.decide_lookup(name).allowed), None)
    exact_names = (
        entry.host
        for entry in policy.entries
        if isinstance(entry.host, str) and not entry.is_wildcard
    )
    allowed = list(
        dict.fromkeys(name for name in exact_names if policy.decide_lookup(name).allowed)
    )
    names = dict.fromkeys(filter(None, (*allowed[:_MAX_NAME_COUNT], provider)))
    if proxy := policy.proxy:
        # The proxy resolves the other names.
        direct = [name for name in allowed if not proxy.is_used_for(name)][:_MAX_NAME_COUNT]
        return {"names": [proxy.host, *direct], "provider": None}
    return {"names": list(names), "provider": provider}


def check_dns(addresses: Mapping[str, Sequence[str]]) -> Diagnosis:
    fake_answers = [
        f"{name} is {address}"
        for name, host_addresses in addresses.items()
        for address in host_addresses
        if ip_address(address) in _FAKE_IP_NETWORK
    ]
    if fake_answers:
        return Diagnosis(
            "DNS",
            "warn",
            f"{fake_answers[0]}, in {_FAKE_IP_NETWORK}: a VPN or proxy gives fake-ip answers. The"
            " box still connects, but agents' fetch tools reject such addresses. Turn fake-ip off"
            " in the VPN, or exempt the listed hosts from it.",
        )
    unresolved_names = [name for name, host_addresses in addresses.items() if not host_addresses]
    if unresolved_names and len(unresolved_names) == len(addresses):
        fix = "Check the host's connection, or set `dns` in Docker's daemon.json."
        return Diagnosis(
            "DNS", "FAIL", f"No name resolves in a container, such as {unresolved_names[0]}. {fix}"
        )
    if unresolved_names:
        fix = "Check the spelling in CLIDE_ALLOWED_HOSTS, and that its VPN or service is up."
        return Diagnosis("DNS", "warn", f"No address for {', '.join(unresolved_names)}. {fix}")
    return Diagnosis("DNS", "ok", f"{len(addresses)} listed names resolve")


def check_tls_trust(tls: Mapping[str, str], *, is_proxied: bool = False) -> Diagnosis:
    if "error" in tls:
        return Diagnosis("CA", "FAIL", tls["error"])
    if "untrusted" in tls:
        return Diagnosis(
            "CA",
            "FAIL",
            f"The certificate of {tls['host']} is not trusted ({tls['untrusted']}). If your"
            " network intercepts TLS, put its CA next to .env and set CLIDE_EXTRA_CA to that"
            " file.",
        )
    if "unreachable" in tls:
        cause = f"{tls['host']} was not reached ({tls['unreachable']})"
        return Diagnosis("CA", "warn", f"Not checked: {cause}. Check the host's connection.")
    if "host" in tls:
        return Diagnosis("CA", "ok", f"the certificate of {tls['host']} is trusted")
    if is_proxied:
        return Diagnosis("CA", "ok", "not checked through the proxy; `clide logs` shows its errors")
    return Diagnosis("CA", "ok", "not checked, since no provider is listed")
