"""A container that runs a container engine, and whose only network is the lab's."""

import subprocess
from contextlib import ExitStack
from pathlib import Path

from clide.host.verify.lab import remove_container
from clide.host.verify.waiting import wait_until
from scripts.lab_images import build_image
from tests.lab.shell import Shell, run_process
from tests.paths import PROJECT

# An engine mounts filesystems and creates namespaces and cgroups. Not every host permits
# --privileged.
_ENGINE_OPTIONS = (
    *(f"--cap-add={name}" for name in ("SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE")),
    *(f"--security-opt={name}=unconfined" for name in ("seccomp", "apparmor", "systempaths")),
    "--cgroupns=private",
    "--device=/dev/net/tun",
)
_REMOUNT_CGROUPS = "findmnt -nlo TARGET -t cgroup,cgroup2 | xargs -n1 mount -o remount,bind,rw"


class Machine(Shell):
    """Has the images `clide` and `clide-caddy`, and the commands docker and clide.

    `directory` has the same path on both machines. All traffic reaches the lab from `addresses`, so
    a Machine can be the sender of an arrival. A subclass sets `target`, a stage of
    engine/Dockerfile, and implements `_get_create_options` and `_start_engine`.
    """

    user = "root"

    def __init__(self, lab, directory):
        self.lab, self.directory = lab, Path(directory)
        self._cleanup = ExitStack()

    def __enter__(self):
        image = build_image(self.target, Path(__file__).with_name("engine"))
        with ExitStack() as stack:
            stack.push(self._cleanup)
            self._start_machine(image)
            self._start_engine()
            stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @property
    def addresses(self):
        self.machine.reload()
        endpoint = self.machine.attrs["NetworkSettings"]["Networks"][self.lab.name]
        return [endpoint["IPAddress"], endpoint["GlobalIPv6Address"]]

    def run(self, command, *, user=None, stdin="", timeout=120):
        """Run a shell command in `directory`, by default as the engine's user."""
        return run_process(self._build_exec_command(command, user), stdin, timeout=timeout)

    def _start_machine(self, image):
        options = [
            *_ENGINE_OPTIONS,
            f"--network={self.lab.name}",
            f"--dns={self.lab.nameserver}",
            f"--volume={self.directory}:{self.directory}",
            f"--volume={PROJECT}:/opt/clide/src:ro",
            f"--workdir={self.directory}",
            *self._get_create_options(),
        ]
        # Uses the CLI, since the SDK does not support `systempaths`.
        create = ["docker", "create", *options, image, "catatonit", "-P"]
        container_id = subprocess.check_output(create, text=True).strip()
        self.machine = self.lab.docker.containers.get(container_id)
        self._cleanup.callback(remove_container, self.machine)
        self.machine.start()
        self.directory.chmod(0o777)
        # Docker's own resolver is on loopback, which the containers here cannot reach.
        self.require_output(
            f"echo nameserver {self.lab.nameserver} > /etc/resolv.conf", user="root"
        )
        self.require_output(f"mount --make-rshared / && {_REMOUNT_CGROUPS}", user="root")
        # Docker enables IPv6 only on its own interface.
        self.require_output("sysctl net.ipv6.conf.default.disable_ipv6=0", user="root")

    def _build_exec_command(self, command, user=None):
        options = ["-i", f"-u{user or self.user}"]
        return ["docker", "exec", *options, self.machine.id, "sh", "-c", command]

    def _start_daemon(self, command):
        """Run `command` in the background, and wait until the engine's API responds."""
        log = f"/tmp/{self.user}-daemon.log"
        self.machine.exec_run(["sh", "-c", f"exec {command} 2>{log}"], user=self.user, detach=True)
        try:
            wait_until(lambda: self.run("docker version").succeeded, timeout_seconds=60)
        except AssertionError as error:
            raise AssertionError(self.require_output(f"tail -n 20 {log}")) from error

    def _pipe_from_host(self, host_command, machine_command):
        with subprocess.Popen(host_command, stdout=subprocess.PIPE) as source:
            subprocess.run(
                self._build_exec_command(machine_command), stdin=source.stdout, check=True
            )
        assert source.returncode == 0
