"""conda-forge's Kubernetes programs, and the example overlay as its kubectl builds it."""

import asyncio
import json
import secrets
import shutil
import subprocess

import rattler
import yaml

from image.install_conda_tools import solve_specs
from tests.paths import PROJECT

_PACKAGES = [
    *(f"kubernetes-{part} ==1.34.3" for part in ("server", "node", "client")),
    *("etcd ==3.4.16", "coredns ==1.8.4", "traefik ==3.7.1"),
]


class Kubernetes:
    def __init__(self, directory):
        self._directory, self.tools = directory, directory / "tools"
        asyncio.run(_install_tools(self.tools))

    def build_example(self, settings="TTYD_USER=operator\n"):
        """Build the example overlay with `settings` as .env, and return its documents by kind."""
        copy = self._directory / secrets.token_hex(4)
        shutil.copytree(PROJECT / "deploy/kubernetes", copy)
        (copy / "example/.env").write_text(settings)
        command = [self.tools / "bin/kubectl", "kustomize", copy / "example"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert (result.returncode, result.stderr) == (0, "")
        return {document["kind"]: document for document in yaml.safe_load_all(result.stdout)}


def build_pod(stateful_set):
    """Return the pod that the controller of `stateful_set` would create."""
    name, template = (
        f"{stateful_set['metadata']['name']}-0",
        json.loads(json.dumps(stateful_set["spec"]["template"])),
    )
    template["metadata"]["name"] = name
    for claim in (
        document["metadata"]["name"] for document in stateful_set["spec"]["volumeClaimTemplates"]
    ):
        source = {"persistentVolumeClaim": {"claimName": f"{claim}-{name}"}}
        template["spec"]["volumes"].append({"name": claim, **source})
    return {"apiVersion": "v1", "kind": "Pod", **template}


async def _install_tools(prefix):
    records = await solve_specs(_PACKAGES, rattler.Subdir.current())
    await rattler.install(records, prefix, execute_link_scripts=False, show_progress=False)
