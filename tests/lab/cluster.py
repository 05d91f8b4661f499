"""A Kubernetes cluster of one node, in a container whose only network is the lab's."""

import json
import secrets
import subprocess
from contextlib import ExitStack
from pathlib import Path

import yaml

from clide.host.verify.lab import remove_container
from scripts import lab_images
from tests.lab.shell import Shell, run_process

IMAGE = "clide-node"
BOX_IMAGE = "registry.example.com/clide:1"
POD_SUBNET = "198.51.100.0/25"
_IMPORT_COMMAND = "ctr --namespace=k8s.io images import -"


class Cluster(Shell):
    """Runs CoreDNS and Traefik, and has the box's image. Pods reach the lab from `address`."""

    def __init__(self, lab, kubernetes, directory):
        self.lab, self.directory, self._tools = lab, Path(directory), kubernetes.tools
        self._cleanup = ExitStack()

    def __enter__(self):
        context = Path(__file__).with_name("node")
        lab_images.build_image("node", context)
        pause_image = lab_images.build_image("node-pause", context)
        with ExitStack() as stack:
            stack.push(self._cleanup)
            self._start_node()
            self.run_on_node(f"start-cluster {self.address} {self.lab.nameserver}")
            (self.directory / "kubeconfig").write_text(self.run_on_node("cat $KUBECONFIG"))
            self._import_image(f"{pause_image}:latest", "localhost/pause:1")
            self._import_image(lab_images.BOX_IMAGE, BOX_IMAGE)
            self.run_on_node("kubectl apply --filename=/etc/node/add-ons.yaml")
            self.require_output(
                "kubectl wait -n kube-system --for=condition=Ready pod --all --timeout=90s"
            )
            stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def run(self, script, *, stdin="", directory=None):
        """Run `script` in the operator's shell, outside the node."""
        return run_process(
            ["bash", "-ec", script],
            stdin,
            cwd=directory or self.directory,
            env={
                "PATH": f"{self._tools}/bin:/usr/bin:/bin",
                "HOME": str(self.directory),
                "KUBECONFIG": str(self.directory / "kubeconfig"),
            },
            timeout=120,
        )

    def run_kubectl(self, arguments, *documents):
        return self.run(f"kubectl {arguments}", stdin=yaml.safe_dump_all(documents))

    def get_resource(self, arguments):
        return json.loads(self.require_output(f"kubectl get --output=json {arguments}"))

    def run_on_node(self, script):
        exit_code, output = self.node.exec_run(["sh", "-ec", script])
        assert exit_code == 0, f"{script}\n{output.decode()}"
        return output.decode().strip()

    def add_disks(self, count):
        """Replace a provisioner: create world-writable directories, each with a lost+found."""
        for name in (f"disk-{secrets.token_hex(3)}" for _ in range(count)):
            self.run_on_node(f"mkdir -m777 /disks/{name}; mkdir -m700 /disks/{name}/lost+found")
            any_node = {"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]}
            spec = {
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "20Gi"},
                "local": {"path": f"/disks/{name}"},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [any_node]}},
            }
            disk = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}}
            self.require_output(
                "kubectl create --filename=-", stdin=json.dumps(disk | {"spec": spec})
            )

    def _start_node(self):
        self.node = self.lab.start_container(
            IMAGE,
            ["catatonit", "-P"],
            hostname="node",
            # A container runtime mounts filesystems and creates namespaces and cgroups.
            cap_add=["SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE"],
            security_opt=["seccomp=unconfined", "apparmor=unconfined"],
            cgroupns="private",
            shm_size="1g",
            volumes=[f"{self._tools}:/tools:ro"],
        )
        self._cleanup.callback(remove_container, self.node)
        self.node.reload()
        self.address = self.node.attrs["NetworkSettings"]["Networks"][self.lab.name]["IPAddress"]

    def _import_image(self, image, name):
        with subprocess.Popen(["docker", "save", image], stdout=subprocess.PIPE) as source:
            import_command = ["docker", "exec", "-i", self.node.id, *_IMPORT_COMMAND.split()]
            subprocess.run(import_command, stdin=source.stdout, check=True)
        assert source.returncode == 0
        self.run_on_node(f"ctr --namespace=k8s.io images tag docker.io/library/{image} {name}")
