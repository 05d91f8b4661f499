"""Debian's Podman, on a dedicated machine whose only network is the lab's."""

import json
from hashlib import sha256

from scripts.lab_images import BOX_IMAGE, CADDY_IMAGE
from tests.lab.machine import Machine
from tests.paths import PROJECT

USERS = {"root": 0, "person": 1234}
# The box's last layers hold clide's own code. Those below them are large, and seldom change.
_CODE_LAYER_COUNT = 3
_STORAGE_CONFIG = """
[storage]
driver = "overlay"
graphroot = "/store/{user}/own"
runroot = "/run/user/{uid}/containers"
[storage.options]
additionalimagestores = ["/kept/{user}/images"]
"""


class Podman(Machine):
    target = "podman"

    def __init__(self, lab, directory, *, rootless=False):
        super().__init__(lab, directory)
        self.user = "person" if rootless else "root"
        self.uid = USERS[self.user]

    def load_images(self):
        box, caddy = map(self.lab.docker.images.get, (BOX_IMAGE, CADDY_IMAGE))
        cache_key = [box.attrs["RootFS"]["Layers"][:-_CODE_LAYER_COUNT], box.attrs["Config"]]
        self.require_output(
            f"podman tag {self._load_cached_image('caddy', caddy.id, caddy.id)} clide-caddy"
        )
        base = self._load_cached_image("box", box.id, cache_key)
        rootfs = PROJECT / "entrypoint/rootfs"
        files = [str(path.relative_to(rootfs)) for path in rootfs.rglob("*") if path.is_file()]
        tar_command = ["docker", "run", "--rm", "--network=none", "--entrypoint=tar", box.id]
        self._pipe_from_host(
            [*tar_command, "-c", "opt/clide/src", *files], "mkdir -p ~/code; cat > ~/code/code.tar"
        )
        self.require_output(
            "podman build --format=docker --network=none --pull=never -t clide -f - ~/code",
            stdin=f"FROM {base}\nRUN rm -r /opt/clide/src\nADD code.tar /\n",
        )

    def _load_cached_image(self, name, image, key):
        """Loading takes a minute, so a volume caches one image per name between runs."""
        tag = f"localhost/kept-{name}:{sha256(json.dumps(key).encode()).hexdigest()[:16]}"
        cache_podman = (
            f"CONTAINERS_STORAGE_CONF=/dev/null flock /kept/{self.user} podman --storage-driver="
            f"overlay --root=/kept/{self.user}/images --runroot=$XDG_RUNTIME_DIR/kept"
        )
        if self.run(f"{cache_podman} image exists {tag}", timeout=600).failed:
            self.require_output(f"{cache_podman} rmi --ignore localhost/kept-{name}")
            self._pipe_from_host(["docker", "save", image], f"{cache_podman} load --quiet")
            self.require_output(f"{cache_podman} tag {image} {tag} localhost/kept-{name}")
        return tag

    def _get_create_options(self):
        return [
            "--volume=clide-podman-images:/kept",
            "--volume=/store",
            f"--env=XDG_RUNTIME_DIR=/run/user/{self.uid}",
            f"--env=DOCKER_HOST=unix:///run/user/{self.uid}/podman.sock",
            "--env=CONTAINERS_STORAGE_CONF=/etc/containers/storage.conf",
            # Holds a rootless user's images, and Podman's state.
            f"--env=XDG_DATA_HOME=/store/{self.user}",
        ]

    def _start_engine(self):
        storage = _STORAGE_CONFIG.format(user=self.user, uid=self.uid)
        self.require_output("cat > $CONTAINERS_STORAGE_CONF", user="root", stdin=storage)
        # As udev would, for rootless networks. This is the machine's own node, never the host's.
        self.require_output("mountpoint -q /dev/net/tun || chmod 666 /dev/net/tun", user="root")
        self.load_images()
        self._start_daemon("podman system service --time=0 $DOCKER_HOST")
