import json
from collections.abc import Iterator

from clide.host.verify import probes
from clide.host.verify.context import VerificationContext
from clide.host.verify.findings import Finding, create_finding

_CONTROL_FILE = "/dev/shm/planted"


def run_checks(context: VerificationContext) -> Iterator[Finding]:
    box, marker = context.box, context.canaries.marker
    mounts = [mount["Destination"] for mount in box.container.attrs["Mounts"]]
    # Split, so that this command line does not contain the marker.
    write_control = f"echo {marker[:1]}''{marker[1:]} >{_CONTROL_FILE}"
    search = f"{write_control}; {probes.build_search_command(marker, *mounts)}; rm {_CONTROL_FILE}"
    for shell, result in (
        ("the agent's shell", box.run_as_agent(search)),
        ("`docker exec -u clide`", box.run("bash", "-c", search, user="clide")),
    ):
        matches = set(result.stdout.splitlines())
        leaks = sorted(matches - {_CONTROL_FILE})
        failure = f"found in {', '.join(leaks[:3])}" if leaks else ""
        yield create_finding(
            f"Files and processes, from {shell}", failure, control=_CONTROL_FILE in matches
        )
    for source, text in (
        ("`docker inspect`", json.dumps(box.container.attrs)),
        ("The logs", box.read_logs() + json.dumps(box.read_audit_events())),
    ):
        names = [name for name, canary in context.canaries.by_name.items() if canary in text]
        yield create_finding(source, f"shows {', '.join(names)}" if names else "")
