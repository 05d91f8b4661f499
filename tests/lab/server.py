"""Helpers for server deployments: the blocks of DEPLOY.md, an ACME server and a hostname."""

import json
import re
from pathlib import Path

from clide.host.verify.waiting import wait_until
from scripts.lab_images import build_image
from tests.paths import PROJECT

HOSTNAME = "box.lab.test"
ACME_DIRECTORY_URL = "https://acme.lab.test:14000/dir"
OVERLAY_SETTINGS = {
    "COMPOSE_FILE": "compose.yaml:compose.server.yaml:compose.override.yaml:compose.lab.yaml",
    "CADDY_HOSTNAME": HOSTNAME,
}


def read_manual_block(language, substring):
    blocks = re.findall(f"```{language}\n(.*?)```", (PROJECT / "DEPLOY.md").read_text(), re.DOTALL)
    (block,) = (block for block in blocks if substring in block)
    return block


def publish_port(box, port=7681, extra_yaml=""):
    """Publish `port` on a free loopback port, instead of the host's 80 and 443."""
    ports = f'ports: !override ["127.0.0.1:{box.port}:{port}"]'
    (box.directory / "compose.lab.yaml").write_text(
        f"services: {{caddy: {{{ports}, {extra_yaml}}}}}"
    )
    return box


def require_cli_output(box, *arguments, **options):
    result = box.run_cli(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


class Pebble:
    """An ACME server that validates challenges on the ports to which 80 and 443 are mapped."""

    def __init__(self, lab):
        config = {
            "listenAddress": ":14000",
            "managementListenAddress": "127.0.0.1:15000",
            "certificate": "/lab/site.pem",
            "privateKey": "/lab/site.key",
            "httpPort": 7680,
            "tlsPort": 7681,
        }
        (lab.directory / "pebble.json").write_text(json.dumps({"pebble": config}))
        self.container = lab.start_container(
            build_image("pebble", Path(__file__).with_name("pebble")),
            ["pebble", "-config", "/lab/pebble.json", "-dnsserver", f"{lab.nameserver}:53"],
            environment={"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0"},
            volumes=[f"{lab.directory}:/lab:ro"],
        )
        command = "curl -skf https://127.0.0.1:15000/roots/0"
        self.root = wait_until(
            lambda: self.container.exec_run(command).output, timeout_seconds=30
        ).decode()
        self.container.reload()
        endpoint = self.container.attrs["NetworkSettings"]["Networks"][lab.name]
        lab.set_dns_record("acme.lab.test", endpoint["IPAddress"])
