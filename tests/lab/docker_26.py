"""Debian 13's Docker 26, on a dedicated machine."""

import os

from scripts.lab_images import BOX_IMAGE, CADDY_IMAGE, TAGS
from tests.lab.machine import Machine
from tests.paths import PROJECT

_COMPOSE_PLUGIN = "/usr/libexec/docker/cli-plugins/docker-compose"


class Docker26(Machine):
    """Also has the tests' images, so that `client_variables` can point a second lab at it."""

    target = "docker26"

    @property
    def client_variables(self):
        """The variables with which the host's `docker` uses this engine and its Compose."""
        return {
            "DOCKER_HOST": f"unix://{self.directory}/docker.sock",
            "DOCKER_CONFIG": str(self.directory / "client"),
            "DOCKER_CONTEXT": "",
        }

    def _get_create_options(self):
        # A second lab's host mounts these two by their paths on the host.
        sources = (PROJECT / "clide", PROJECT / "tests/lab/host")
        return ["--volume=/var/lib/docker", *(f"--volume={path}:{path}:ro" for path in sources)]

    def _start_engine(self):
        self._start_daemon(
            f"dockerd --host=unix:///run/docker.sock --host={self.client_variables['DOCKER_HOST']}"
            f" --group={os.getgid()} --bip=198.51.100.1/28"
            " --default-address-pool=base=198.51.100.128/25,size=28"
        )
        self._pipe_from_host(["docker", "save", *TAGS.values()], "docker load --quiet")
        self.require_output(f"docker tag {BOX_IMAGE} clide && docker tag {CADDY_IMAGE} clide-caddy")
        self.require_output(f"install -D -t client/cli-plugins {_COMPOSE_PLUGIN}")
        # Reserves the outer lab's subnet without adding a route, so a second lab avoids it.
        no_address = "--opt=com.docker.network.bridge.inhibit_ipv4=true"
        self.require_output(
            f"docker network create {no_address} --subnet={self.lab.subnet} reserved"
        )
