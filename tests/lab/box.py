"""A user's checkout, run with the shipped Compose files and joined to the lab."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import testinfra
import yaml

from clide.host.verify.box import ENVIRONMENT, LabBox
from clide.host.verify.waiting import wait_until
from scripts.lab_images import BOX_IMAGE, CADDY_IMAGE
from tests.isolation import list_shipped_compose_files
from tests.lab.network import read_startup_error
from tests.paths import PROJECT

CLI = [sys.executable, "-P", "-m", "clide.cli"]


class Box(LabBox):
    """`env` extends .env, where None omits a variable. `web` extends that Compose service."""

    def __init__(self, lab, directory, env=None, web=None):
        super().__init__(lab, Path(directory), f"clide-test-{secrets.token_hex(3)}")
        self.port = find_free_port()
        self.workspace = self.directory / "workspace"
        # What `clide` imports from, in place of the real home directory.
        self.host_home = self.directory / "host-home"
        self.env = {
            "TTYD_USER": "operator",
            "TTYD_PASS": f"canary-{secrets.token_hex(12)}",
            "TTYD_PORT": f"127.0.0.1:{self.port}",
            "CLIDE_EXTRA_CA": "lab-ca.pem",
        } | (env or {})
        self.user, self.password = self.env["TTYD_USER"], self.env["TTYD_PASS"]
        for file in list_shipped_compose_files():
            shutil.copy(file, self.directory)
        shutil.copy(lab.directory / "ca.pem", self.directory / "lab-ca.pem")
        self.directory.chmod(0o755)
        self.write_env()
        self._write_override(web or {})

    @property
    def url(self):
        host, path = self.env.get("CADDY_HOSTNAME"), self.env.get("TTYD_BASE_PATH", "")
        return f"http{'s' if host else ''}://{host or '127.0.0.1'}:{self.port}{path}/"

    @cached_property
    def host(self):
        return testinfra.get_host(f"docker://{self.name}-web-1")

    def write_env(self, **changes):
        self.env |= changes
        lines = (f"{name}='{value}'\n" for name, value in self.env.items() if value is not None)
        (self.directory / ".env").write_text("".join(lines))
        (self.directory / ".env").chmod(0o600)

    @property
    def cli_environment(self):
        return ENVIRONMENT | {
            "CLIDE_ENV_FILE": str(self.directory / ".env"),
            "XDG_CONFIG_HOME": str(self.directory / "config"),
            "CLIDE_IMPORT_HOME": str(self.host_home),
            "PYTHONPATH": str(PROJECT),
        }

    def run_cli(self, *arguments, **options):
        """Run `clide` for this box. For Popen, use CLI and cli_environment."""
        defaults = {
            "env": self.cli_environment,
            "cwd": self.directory,
            "text": True,
            "timeout": 120,
        }
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        return subprocess.run(
            [*CLI, *arguments], capture_output=True, check=False, **defaults | options
        )

    def up(self, *services):
        # The box adopts the checkout owner's uid, and the tests expect 1000 whoever runs them.
        if (
            os.getuid() != 0
            and self.directory.stat().st_uid == os.getuid()
            and not self.workspace.exists()
        ):
            self.workspace.mkdir()
            self.run_as_host_root("chown", "1000:1000", "workspace")
            acl_entry = f"u:{os.getuid()}:rwX"
            self.run_as_host_root("setfacl", "-m", f"{acl_entry},d:{acl_entry}", "workspace")
        self.run_compose("up", "--detach", "--no-build", *services)
        self.wait_until_healthy()
        if services != ("web",):
            caddy = self.lab.docker.containers.get(f"{self.name}-caddy-1")
            wait_until(
                lambda: b":1E01 " in caddy.exec_run("cat /proc/net/tcp6 /proc/net/tcp").output
            )
        return self

    def get_startup_error(self):
        """Run `docker compose up`, assert that the box exits, and return its error line."""
        assert self.run_compose("up", "--detach", "--no-build", check=False).returncode != 0
        assert self.run_compose("ps", "--quiet", "web", "caddy").stdout == ""
        assert self.container.attrs["RestartCount"] == 0
        return read_startup_error(self.container)

    def get_compose_config(self, *overlays):
        files = [argument for file in ("compose.yaml", *overlays) for argument in ("--file", file)]
        return json.loads(self.run_compose(*files, "config", "--format", "json").stdout)

    def run_as_host_root(self, *command):
        """Run `command` in the checkout as root, even if the tests do not run as root."""
        self.lab.docker.containers.run(
            BOX_IMAGE,
            entrypoint=list(command),
            volumes=[f"{self.directory}:/mnt"],
            working_dir="/mnt",
            network="none",
            remove=True,
        )

    def change_owner(self, uid, gid, *paths):
        """Change the owner of `paths`, and keep the access that Compose needs through an ACL."""
        self.run_as_host_root("chown", f"{uid}:{gid}", *paths)
        self.run_as_host_root("setfacl", "-m", f"u:{os.getuid()}:rwX", ".", ".env")

    def get_pid(self, service):
        """Return the pid of `service`, activating the service if it has exited while idle."""
        return self.get_pid_if_active(service) or self._activate_service(service)

    def _activate_service(self, service):
        probe_command = f"curl -sm5 --unix-socket /run/clide/{service}-probe.sock http://localhost"
        self.run_as_root(f"[ -e /run/clide/{service}.inactive ] && {probe_command}")
        return self.get_pid_if_active(service)

    def get_pid_if_active(self, service):
        return int(self.run_supervisorctl("pid", service).stdout)

    def kill(self, service, signal="KILL"):
        pid = wait_until(lambda: self.get_pid(service))
        assert self.run_as_root(f"kill -{signal} {pid}").succeeded
        return pid

    def _write_override(self, web):
        lab = self.lab
        override = {
            "name": self.name,
            "services": {
                "web": {
                    "image": BOX_IMAGE,
                    "dns": [lab.nameserver],
                    "extra_hosts": "HOSTS",
                    "networks": ["dead-end"],
                    **web,
                },
                "checkpoints": {"image": BOX_IMAGE},
                "caddy": {"image": CADDY_IMAGE, "dns": [lab.nameserver]},
            },
            "networks": {
                "box": {"name": lab.name, "external": True},
                "dead-end": {"name": lab.dead_end.name, "external": True},
                # An internal network cannot publish a port, so this one only lacks a return route.
                "edge": {
                    "driver_opts": {"com.docker.network.bridge.enable_ip_masquerade": "false"},
                    "ipam": {"config": [{"subnet": str(lab.find_free_subnet())}]},
                },
            },
        }
        hosts = [f"host.docker.internal:{lab.gateway}", f"pinned.lab.test:{lab.get_ipv4('moved')}"]
        text = yaml.safe_dump(override).replace(": HOSTS", f": !override {json.dumps(hosts)}")
        (self.directory / "compose.override.yaml").write_text(text)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
