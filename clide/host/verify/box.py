"""A box in the lab, which Compose runs from its own directory."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from docker.errors import NotFound
from docker.models.containers import Container

from clide.host.verify.lab import Lab, has_exited
from clide.host.verify.waiting import LabError, wait_until

# The shell's variables would take precedence over those in .env.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("CLIDE_", "TTYD_", "CADDY_", "COMPOSE_", "PROJECT_DIR"))
}
_SUPERVISORCTL = ("/opt/clide/venv/bin/supervisorctl", "-c", "/run/clide/supervisord.conf")


class Result(NamedTuple):
    rc: int
    stdout: str
    stderr: str

    @property
    def succeeded(self) -> bool:
        return self.rc == 0

    @property
    def failed(self) -> bool:
        return self.rc != 0


class LabBox:
    def __init__(self, lab: Lab, directory: Path, name: str) -> None:
        self.lab, self.directory, self.name = lab, directory, name

    @property
    def container(self) -> Container:
        return self.get_container("web")

    @property
    def addresses(self) -> list[str]:
        return self.get_addresses("web")

    def get_container(self, service: str) -> Container:
        return self.lab.docker.containers.get(f"{self.name}-{service}-1")

    def get_addresses(self, service: str) -> list[str]:
        endpoint = self.get_container(service).attrs["NetworkSettings"]["Networks"][self.lab.name]
        return [endpoint["IPAddress"], endpoint["GlobalIPv6Address"]]

    def run_compose(
        self, *arguments: str, check: bool = True, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        result = _run_docker("compose", *arguments, cwd=self.directory, timeout=120, **options)
        if check and result.returncode:
            raise LabError(self.read_logs() + result.stderr)
        return result

    def remove_stack(self) -> None:
        self.run_compose("down", "--volumes", "--timeout", "3", check=False)

    def wait_until_healthy(self) -> None:
        try:
            wait_until(
                lambda: self.run_as_root("clide-health").succeeded or has_exited(self.container)
            )
        except LabError as error:
            raise LabError(self.read_logs() + self.run_as_root("clide-health").stdout) from error
        if has_exited(self.container):
            raise LabError(self.read_logs())

    def read_logs(self) -> str:
        try:
            return self.container.logs().decode(errors="replace")
        except NotFound:
            return ""

    def run(self, *argv: str, user: str = "0") -> Result:
        target = f"{self.name}-web-1"
        result = _run_docker("exec", f"--user={user}", target, *argv, stdin=subprocess.DEVNULL)
        return Result(result.returncode, result.stdout, result.stderr)

    def run_as_root(self, command: str) -> Result:
        return self.run("sh", "-c", command)

    def run_as_agent(self, command: str) -> Result:
        return self.run("clide-enter", "bash", "-c", command)

    def run_python(self, code: str) -> Result:
        return self.run("clide-enter", "python3", "-c", code)

    def run_supervisorctl(self, action: str, *services: str) -> Result:
        return self.run(*_SUPERVISORCTL, action, *(f"box:{service}" for service in services))

    def read_audit_events(self, **expected_fields: object) -> list[dict[str, Any]]:
        lines = self.run_as_root("cat /var/lib/clide/audit/audit.jsonl").stdout.splitlines()
        return [
            event for event in map(json.loads, lines) if expected_fields.items() <= event.items()
        ]


def _run_docker(*arguments: str, **options: Any) -> subprocess.CompletedProcess[str]:
    # A new session, so that Ctrl-C cannot interrupt Compose while it creates a container.
    result = subprocess.run(
        ["docker", *arguments],
        env=ENVIRONMENT,
        capture_output=True,
        check=False,
        start_new_session=True,
        **options | ({"input": options["input"].encode()} if "input" in options else {}),
    )
    # Decoded here, since text mode would translate line endings.
    stdout, stderr = (stream.decode(errors="replace") for stream in (result.stdout, result.stderr))
    return subprocess.CompletedProcess(result.args, result.returncode, stdout, stderr)
