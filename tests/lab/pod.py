"""The example's pod under `podman kube play`, with its volumes laid out as a kubelet would."""

import secrets
import shlex

import yaml

from clide.host.verify.box import LabBox
from clide.host.verify.waiting import wait_until
from tests.lab.kubernetes import build_pod

# The last represents the node's search domain, which a kubelet appends.
SEARCH_DOMAINS = ["agents.svc.cluster.local", "svc.cluster.local", "cluster.local", "corp.test"]


class Pod(LabBox):
    """`settings` is the content of the pod's Secret."""

    def __init__(self, podman, kubernetes, settings):
        super().__init__(podman.lab, podman.directory, f"pod-{secrets.token_hex(3)}")
        self._podman, self._volumes = podman, f"/store/{self.name}"
        self.settings = {"TTYD_USER": "operator", "TTYD_PASS": f"canary-{secrets.token_hex(12)}"}
        self.settings |= {"CLIDE_EXTRA_CA": "ca.pem", **settings}
        self.manifest = build_pod(kubernetes.build_example()["StatefulSet"])
        self.web = self.manifest["spec"]["containers"][0]

    @property
    def addresses(self):
        return self._podman.addresses

    def start(self):
        self._create_volumes()
        self._adapt_to_podman()
        self._write_secret()
        # Without Podman's resolver, the name server is not on loopback, as in a cluster.
        subnet = self.lab.find_free_subnet()
        self._podman.require_output(
            f"podman network create --disable-dns --subnet={subnet} {self.name}"
        )
        self._podman.require_output(
            f"podman kube play --network={self.name} -",
            stdin=yaml.safe_dump(self.manifest),
        )
        self.wait_until_healthy()
        return self

    def run(self, *argv, user="0", container="web", stdin=""):
        command = ["podman", "exec", "-i", f"--user={user}", f"{self.name}-{container}", *argv]
        return self._podman.run(shlex.join(command), stdin=stdin)

    def wait_until_healthy(self):
        try:
            wait_until(lambda: self.run("clide-health").succeeded, timeout_seconds=30)
        except AssertionError as error:
            raise AssertionError(self.read_logs()) from error

    def read_logs(self):
        return self._podman.run(f"podman pod logs --names {self.name} 2>&1").stdout

    def _create_volumes(self):
        """Create world-writable volumes, as a kubelet does. Podman's own are more restrictive."""
        for volume in self.manifest["spec"]["volumes"]:
            name, path = volume["name"], f"{self._volumes}/{volume['name']}"
            script = f"mkdir -p {path}; chmod 777 {path}"
            if "secret" in volume or volume.get("emptyDir"):
                script += f"; mount -t tmpfs -o mode={1777 if 'secret' in volume else 777} - {path}"
            self._podman.require_output(f"set -e; {script}")
            volume.clear()
            volume |= {"name": name, "hostPath": {"path": path, "type": "Directory"}}

    def _write_secret(self):
        self._podman.require_output(
            f"""set -e; cd {self._volumes}/settings; umask 277; cat > .env
            echo {shlex.quote((self.lab.directory / "ca.pem").read_text())} > ca.pem""",
            stdin="".join(f"{name}='{value}'\n" for name, value in self.settings.items()),
        )

    def _adapt_to_podman(self):
        spec = self.manifest["spec"]
        self.manifest["metadata"]["name"] = self.name
        # Podman has no sidecars, and would wait for this init container to exit.
        spec["containers"].insert(0, spec["initContainers"].pop())
        for container in spec["initContainers"] + spec["containers"]:
            container |= {"image": "localhost/clide:latest", "imagePullPolicy": "Never"}
        spec["dnsConfig"] = {
            "nameservers": [self.lab.nameserver],
            "searches": SEARCH_DOMAINS,
            "options": [{"name": "ndots", "value": "5"}],
        }
