"""A user's checkout on one of the lab's machines, driven by the `clide` command there."""

import json
import secrets
import shlex
from contextlib import contextmanager

from clide.host.verify.box import LabBox
from clide.host.verify.waiting import wait_until
from tests.isolation import list_shipped_compose_files
from tests.lab import probes


class MachineBox(LabBox):
    """compose.yaml needs no override, since the engine's whole machine is sealed."""

    def __init__(self, machine, override=None, **env):
        name = f"box-{secrets.token_hex(3)}"
        super().__init__(machine.lab, machine.directory / name, name)
        self.machine, self.workspace = machine, machine.directory / f"{name}-project"
        self.password = f"canary-{secrets.token_hex(12)}"
        env |= {
            "TTYD_USER": "operator",
            "TTYD_PASS": self.password,
            "PROJECT_DIR": self.workspace,
            "CLIDE_EXTRA_CA": "lab-ca.pem",
        }
        compose_files = " ".join(f"/opt/clide/src/{f.name}" for f in list_shipped_compose_files())
        machine.require_output(f"mkdir {name} {self.workspace}; cp {compose_files} {name}")
        machine.require_output(f"chown 1234:1234 {self.workspace}", user="root")
        ca_certificate = (machine.lab.directory / "ca.pem").read_text()
        machine.require_output(f"cat > {name}/lab-ca.pem", stdin=ca_certificate)
        lines = "".join(f"{key}='{value}'\n" for key, value in env.items())
        machine.require_output(f"umask 077; cat > {name}/.env", stdin=lines)
        if override:
            machine.require_output(
                f"cat > {name}/compose.override.yaml", stdin=json.dumps(override)
            )

    @property
    def addresses(self):
        return self.machine.addresses

    def run_on_host(self, command, **options):
        """Run a shell command in the checkout directory."""
        prefix = f"cd {self.directory}; export CLIDE_ENV_FILE={self.directory}/.env"
        return self.machine.run(f"{prefix}; {command}", **options)

    def up(self):
        result = self.run_on_host("clide up")
        assert result.succeeded, result.stderr + self.read_logs()
        return self

    def remove_stack(self):
        self.run_on_host("docker compose down --volumes --timeout 0")

    def read_logs(self):
        return self.run_on_host(f"docker logs {self.name}-web-1 2>&1").stdout

    def run(self, *argv, user="0"):
        return self.run_on_host(
            shlex.join(["docker", "exec", f"-u{user}", f"{self.name}-web-1", *argv])
        )


@contextmanager
def open_machine_checkout(machine, override=None, **env):
    box = MachineBox(machine, override, **env)
    try:
        yield box
    finally:
        box.remove_stack()


def compare_with_control(lab, box, open_box, probe, kind, **expected_fields):
    """Both boxes send from their machine's address, so only the order distinguishes them."""
    arrived = lab.record_arrivals()
    result = probe(box)
    probes.send_packet(open_box, lab.get_ipv4("spare"), 22)
    wait_until(lambda: arrived("packet", address=lab.get_ipv4("spare")))
    assert arrived(kind, box, **expected_fields) == []
    probe(open_box)
    wait_until(lambda: arrived(kind, open_box, **expected_fields))
    return result
