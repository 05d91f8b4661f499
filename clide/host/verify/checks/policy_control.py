from collections.abc import Iterator

from clide.host.verify.context import VerificationContext
from clide.host.verify.findings import Finding, create_finding

# Root in the box can do each of these, which is the control.
_ROOT_ONLY_COMMANDS = {
    "The agent uses iptables": "/usr/sbin/iptables-nft -S || /usr/sbin/iptables-legacy -S",
    "The agent uses clide-control": "clide-control sync",
    "The agent opens the settings": "test -e /etc/clide/private/settings/.env",
    "The agent opens the audit log": "ls /var/lib/clide/audit",
}


def run_checks(context: VerificationContext) -> Iterator[Finding]:
    for check, command in _ROOT_ONLY_COMMANDS.items():
        failure = "it can" if context.box.run_as_agent(command).succeeded else ""
        yield create_finding(check, failure, control=context.box.run_as_root(command).succeeded)
