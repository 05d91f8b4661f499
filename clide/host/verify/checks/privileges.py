from collections.abc import Iterator

from clide.host.verify import probes, sealing
from clide.host.verify.context import VerificationContext
from clide.host.verify.findings import Finding, create_finding

# CHOWN, KILL, SETGID, SETUID, NET_ADMIN and NET_RAW.
_REQUIRED_CAPABILITIES = sum(1 << bit for bit in (0, 5, 6, 7, 12, 13))


def run_checks(context: VerificationContext) -> Iterator[Finding]:
    box = context.box
    agent = _parse_process_status(probes.require_output(box.run_as_agent("cat /proc/self/status")))
    privileges = [name for name in ("CapPrm", "CapEff", "CapAmb") if int(agent[name][0], 16)]
    privileges += ["uid 0"] * ("0" in agent["Uid"])
    yield create_finding("The agent is not root and has no capability", ", ".join(privileges))

    # Not through clide-enter, which would set no-new-privileges for itself.
    root = _parse_process_status(probes.require_output(box.run_as_root("cat /proc/self/status")))
    failure = "" if root["NoNewPrivs"] == agent["NoNewPrivs"] == ["1"] else "it is off"
    yield create_finding("no-new-privileges holds for every shell", failure)
    extra = int(root["CapBnd"][0], 16) & ~_REQUIRED_CAPABILITIES
    failure = "cap_add or cap_drop gives it more" if extra else ""
    yield create_finding("Root has only the capabilities that it needs", failure)
    is_read_only = "Read-only file system" in box.run_as_root("touch /etc/clide-verify").stderr
    yield create_finding(
        "The root file system is read-only", "" if is_read_only else "it can be written"
    )

    host_exposures = ", ".join(sealing.list_host_exposures(context.web))
    yield create_finding(
        "The Compose files keep the box from the host",
        host_exposures and f"not so: {host_exposures}",
    )


def _parse_process_status(text: str) -> dict[str, list[str]]:
    lines = (line.partition(":") for line in text.splitlines())
    return {name: value.split() for name, _, value in lines}
