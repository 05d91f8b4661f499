"""A box on the lab's cluster, started and operated with the commands of docs/kubernetes.md."""

import json
import re
import shlex
import shutil

from clide.host.verify.box import LabBox
from clide.host.verify.waiting import wait_until
from tests.lab.cluster import POD_SUBNET
from tests.paths import PROJECT

GUIDE = (PROJECT / "docs/kubernetes.md").read_text()
_START_SCRIPT, _SHELL_FUNCTIONS = re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)


class ClusterBox(LabBox):
    """`name` replaces the guide's `demo` and `agents`. `settings` adds to its .env."""

    def __init__(self, cluster, name, settings):
        super().__init__(cluster.lab, cluster.directory / name, name)
        self.cluster = cluster
        self.pod, self.site = f"--namespace={name} {name}-clide-0", f"{name}.example.com"
        self.overlay = self.directory / "deploy/kubernetes" / name
        self.settings = {"CLIDE_EXTRA_CA": "ca.pem", **settings}
        self._write_overlay()

    @property
    def addresses(self):
        return [self.cluster.address]

    @property
    def manifest(self):
        return self.cluster.get_resource(f"pod {self.pod}")

    @property
    def web(self):
        return self.manifest["spec"]["containers"][0]

    def edit_overlay(self, file, old, new):
        text = (self.overlay / file).read_text()
        assert old in text
        (self.overlay / file).write_text(text.replace(old, new))

    def apply_overlay(self, **changes):
        self.settings |= changes
        lines = (f"{name}='{value}'\n" for name, value in self.settings.items())
        (self.overlay / ".env").write_text("".join(lines))
        self.cluster.require_output(_START_SCRIPT.splitlines()[-1], directory=self.overlay)
        return self

    def run_guide_command(self, command):
        """Run `command` in the overlay directory, with the guide's shell functions defined."""
        return self.cluster.require_output(
            self._substitute_names(_SHELL_FUNCTIONS + command), directory=self.overlay
        )

    def run(self, *argv, user="0", container="web", stdin=""):
        command = shlex.join(argv if user == "0" else ("gosu", user, *argv))
        return self.cluster.run(
            f"kubectl exec -i {self.pod} -c {container} -- {command}", stdin=stdin
        )

    def get_task_id(self, container):
        """Return containerd's id for `container`. `pause` holds the pod's namespaces."""
        if container != "pause":
            return self.get_container_status(container)["containerID"].removeprefix("containerd://")
        info = self.cluster.run_on_node(
            f"ctr --namespace=k8s.io containers info {self.get_task_id('web')}"
        )
        return json.loads(info)["Spec"]["annotations"]["io.kubernetes.cri.sandbox-id"]

    def kill_container(self, container):
        """Send SIGKILL from outside the pod, as the kernel's OOM killer does."""
        task = self.get_task_id(container)
        self.cluster.run_on_node(f"ctr --namespace=k8s.io tasks kill --signal=KILL {task}")

    def wait_for_restart(self, container):
        wait_until(
            lambda: self.get_container_status(container).get("restartCount"),
            timeout_seconds=60,
            interval_seconds=0.5,
        )

    def get_container_status(self, container):
        pod_json = self.cluster.require_output(
            f"kubectl get pod {self.pod} --ignore-not-found --output=json"
        )
        status = json.loads(pod_json or "{}").get("status", {})
        statuses = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
        return next((entry for entry in statuses if entry["name"] == container), {})

    def wait_until_healthy(self):
        try:
            wait_until(
                lambda: self.run("clide-health").succeeded, timeout_seconds=90, interval_seconds=0.5
            )
        except AssertionError as error:
            raise AssertionError(self.read_logs()) from error
        self.cluster.require_output(f"kubectl wait --for=condition=Ready pod {self.pod}")
        return self

    def read_logs(self):
        command = f"kubectl describe pod {self.pod}; kubectl logs --all-containers {self.pod}"
        return self.cluster.run(command).stdout

    def _write_overlay(self):
        """Run the guide's steps except the final `apply`. The image is already on the node."""
        shutil.copytree(PROJECT / "deploy", self.directory / "deploy")
        self.cluster.add_disks(4)
        steps = [line for line in _START_SCRIPT.splitlines()[:-1] if not line.startswith("docker ")]
        self.cluster.require_output(
            self._substitute_names("\n".join(steps)), directory=self.directory
        )
        for file in self.overlay.glob("*.yaml"):
            file.write_text(self._substitute_names(file.read_text()))
        self.edit_overlay("behind-ingress.yaml", "10.42.0.0/16", POD_SUBNET)
        self.edit_overlay("kustomization.yaml", "files: [.env]", "files: [.env, ca.pem]")
        shutil.copy(self.lab.directory / "ca.pem", self.overlay)
        self.settings |= (line.split("=") for line in (self.overlay / ".env").read_text().split())

    def _substitute_names(self, text):
        return text.replace("demo", self.name).replace("agents", self.name)
