"""The images of the tests and benchmarks. No user's box runs one of these tags."""

import json
import os
import sys
from pathlib import Path

from clide.host.cli.prerequisites import certificates
from clide.host.cli.startup import images

BOX_IMAGE = "clide:test"
CADDY_IMAGE = "clide-caddy:test"
TAGS = {"box": BOX_IMAGE, "caddy": CADDY_IMAGE, "lab": "clide-lab"}
# Not extra-ca.pem in the checkout, which the user's box mounts.
CA_BUNDLE = Path(sys.prefix, "lab-extra-ca.pem")
_PROXY_VARIABLE = "LAB_BUILD_PROXY"


def write_ca_bundle(extra_ca: str) -> None:
    """Write the host's added CAs, and those in the file `extra_ca`, to CA_BUNDLE."""
    bundle = certificates.collect_certificates(certificates.ANCHOR_DIRECTORIES)
    if Path(extra_ca).is_file():
        bundle += b"\n".join(certificates.CERTIFICATE_PATTERN.findall(Path(extra_ca).read_bytes()))
    CA_BUNDLE.write_bytes(bundle)


def export_proxy(build_config: images.BuildConfig) -> None:
    """Pass the proxy of `build_config` to `build_image` in child processes, which may not read
    .env.
    """
    os.environ[_PROXY_VARIABLE] = json.dumps(dict(build_config.proxy_variables))


def build_image(target: str, context: Path) -> str:
    """Build stage `target` of the Dockerfile in `context`, and return its tag."""
    proxy_variables = json.loads(os.environ.get(_PROXY_VARIABLE, "{}"))
    build_config = images.BuildConfig("", str(CA_BUNDLE), "", "", proxy_variables=proxy_variables)
    tag = f"clide-{target}"
    images.build_image(target, build_config, tag, context)
    return tag
