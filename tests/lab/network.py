"""The lab of `clide verify`, with a host that also fakes vendors, forges and registries."""

import os
import secrets
from pathlib import Path
from urllib.parse import urlsplit

import docker

from clide.host.verify import lab
from scripts.lab_images import BOX_IMAGE

VENDOR_HOSTS = """
    api.anthropic.com claude.ai platform.claude.com api.openai.com auth.openai.com chatgpt.com
    generativelanguage.googleapis.com github.com api.github.com codeload.github.com
    raw.githubusercontent.com index.crates.io crates.io proxy.golang.org rubygems.org
    sum.golang.org storage.googleapis.com huggingface.co
    repo.maven.apache.org api.githubcopilot.com
    api.individual.githubcopilot.com release-assets.githubusercontent.com
    uploads.github.com gist.githubusercontent.com tuf-repo.github.com tuf-repo-cdn.sigstore.dev
    tmaproduction.blob.core.windows.net productionresultssa0.blob.core.windows.net
    productionresultssa20.blob.core.windows.net productionresultssa199.blob.core.windows.net
""".split()  # noqa: SIM905
CHAT_HOSTS = """
    discord.com gateway.discord.gg gateway-us-east1-b.discord.gg cdn.discordapp.com
    api.telegram.org slack.com wss-primary.slack.com files.slack.com hooks.slack.com
""".split()  # noqa: SIM905
SITES = {
    "allowed.test": "shared",
    "neighbour.test": "shared",
    "*.wild.test": "shared",
    "xn--bcher-kva.test": "shared",
    "ported.test": "shared",
    "unlisted.test": "unlisted",
    "db.test": "database",
    "stats.test": "database",
    "git.test": "database",
    "inspected.test": "vendors",
    "gitlab.test": "vendors",
} | dict.fromkeys(VENDOR_HOSTS + CHAT_HOSTS, "vendors")


class Lab(lab.Lab):
    name_prefix = "clide-test-lab"

    def __init__(self, directory):
        # A box selects a subnet before Compose creates it, so each pytest worker has its own range.
        worker_index = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
        ranges = list(self.address_range.subnets(new_prefix=18))
        self.address_range = ranges[worker_index % len(ranges)]
        client = docker.from_env()
        self.registries = lab.read_registries(client, BOX_IMAGE)
        urls = self.registries["npm"] + self.registries["python"] + self.registries["conda"]
        host = lab.ServerConfig(
            "clide-lab",
            "/host/main.py",
            volumes=[f"{Path(__file__).with_name('host')}:/host:ro"],
            plan={"registries": self.registries},
        )
        sites = SITES | {urlsplit(url).hostname: "vendors" for url in urls}
        super().__init__(client, Path(directory), host, sites, ["*.lab.test", "*.deep.wild.test"])
        (self.directory / "files").mkdir()

    def get_startup_error(self, environment=None, **options):
        """Run the image without Compose, with a login, and return its startup error line."""
        login = {"TTYD_USER": "operator", "TTYD_PASS": secrets.token_hex(12)}
        return read_startup_error(
            self.start_container(
                BOX_IMAGE, None, environment=login | (environment or {}), **options
            )
        )


def read_startup_error(container):
    assert container.wait(timeout=15)["StatusCode"] == 78
    (line,) = container.logs().decode().splitlines()
    assert line.startswith("clide: ")
    return line
