"""Debian's Squid in the lab, with a login and a CA with which it re-signs some hosts."""

import shutil
from pathlib import Path
from typing import NamedTuple

from clide.host.verify.waiting import wait_until
from scripts.lab_images import build_image

USER, PASSWORD = "worker", "canary p@ss:w/rd"
# The lab's DNS does not resolve these, as a corporate DNS resolves no external name.
EXTERNAL_HOSTS = ("passed.lab.test", "resigned.lab.test")
_SOURCE = Path(__file__).with_name("squid")
_START_SCRIPT = f"""set -e; cd /squid
openssl req -x509 -quiet -days 7 -subj '/CN=Company CA' -newkey rsa:2048 -noenc \\
    -addext keyUsage=critical,keyCertSign -keyout ca.key -out ca.pem
echo "{USER}:$(openssl passwd -apr1 '{PASSWORD}')" >passwords
touch access.log cache.log; chmod 666 *.log ca.key
exec squid -N -f squid.conf"""


class LoggedRequest(NamedTuple):
    source: str
    user: str
    method: str
    target: str
    status: str


class Squid:
    def __init__(self, lab, directory):
        self.directory = directory
        directory.chmod(0o755)
        config = (_SOURCE / "squid.conf").read_text()
        (directory / "squid.conf").write_text(f"{config}dns_nameservers {lab.nameserver}\n")
        shutil.copy(lab.directory / "ca.pem", directory / "lab-ca.pem")
        self.container = lab.start_container(
            build_image("squid", _SOURCE),
            ["sh", "-c", _START_SCRIPT],
            volumes=[f"{directory}:/squid"],
            extra_hosts=dict.fromkeys(EXTERNAL_HOSTS, lab.get_ipv4("shared")),
        )
        wait_until(lambda: b":0C38 " in self.container.exec_run("cat /proc/net/tcp6").output)
        self.container.reload()
        self.address = self.container.attrs["NetworkSettings"]["Networks"][lab.name]["IPAddress"]
        lab.set_dns_record("proxy.test", self.address)

    def install_ca(self, box):
        ca_paths = (self.directory / name for name in ("lab-ca.pem", "ca.pem"))
        (box.directory / "lab-ca.pem").write_text("".join(map(Path.read_text, ca_paths)))
        return box

    def list_requests(self, box):
        """Return the logged requests of `box`. Squid logs a tunnel only when it closes."""
        lines = (self.directory / "access.log").read_text().splitlines()
        sources = box.addresses
        return [r for r in (LoggedRequest(*line.split()) for line in lines) if r.source in sources]
