"""Makes every client in the box trust the box's CA and the operator's, even one installed later."""

import json
import logging
import re
import subprocess
import sysconfig
from pathlib import Path

from clide.runtime import paths
from entrypoint.common import files
from entrypoint.provision.workspace import Owner

# The image links the system's bundle here.
_BUNDLE = paths.RUN / "ca-bundle.pem"
_EXTRA_BUNDLE = paths.RUN / "ca-added.pem"
_JAVA_TRUST_STORE = paths.RUN / "ca-bundle.p12"
_FIREFOX_DIRECTORY = paths.RUN / "firefox"
# The image links /etc/firefox/policies/policies.json here.
_FIREFOX_POLICIES = _FIREFOX_DIRECTORY / "policies.json"
# For clients that bring a bundle of their own.
_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
)
JAVA_VARIABLE = "JAVA_TOOL_OPTIONS"
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")

_NSS_MODULE = f"""
library=/usr/lib/{sysconfig.get_config_var("MULTIARCH")}/pkcs11/p11-kit-trust.so
name=clide
parameters=paths={_EXTRA_BUNDLE}
"""
# Chromium 146 and later default to the second directory, unless the first exists.
_REGISTER_NSS_MODULE = """
[ -e .local/share/pki/nssdb ] || mkdir -p -m 700 .pki/nssdb || exit 1
for directory in .pki/nssdb .local/share/pki/nssdb; do
    file=$directory/pkcs11.txt
    [ -e $directory ] || continue
    [ -f $file ] || [ ! -e $file ] || exit 1
    grep -qsx name=clide $file || echo "$1" >>$file || exit 1
done
"""
_REGISTER_TIMEOUT_SECONDS = 20

log = logging.getLogger(__name__)


def read_public_cas() -> str:
    certificates = sorted(Path("/etc/ssl/certs").glob("*.pem"))
    return "".join(file.read_text().rstrip() + "\n" for file in certificates)


def install_cas(public_cas: str, extra_cas: str) -> dict[str, str]:
    """Write the bundles, and return the environment variables that point clients at them."""
    files.write_file(_BUNDLE, public_cas + extra_cas)
    files.write_file(_EXTRA_BUNDLE, extra_cas)
    _write_firefox_policies(extra_cas)
    environment = dict.fromkeys(_BUNDLE_VARIABLES, str(_BUNDLE))
    if extra_cas:
        _write_java_trust_store()
        environment |= dict.fromkeys(("NODE_EXTRA_CA_CERTS", "DENO_CERT"), str(_EXTRA_BUNDLE))
        environment[JAVA_VARIABLE] = f"-Djavax.net.ssl.trustStore={_JAVA_TRUST_STORE}"
        # Playwright's build does not read the system's policies.
        environment["PLAYWRIGHT_FIREFOX_POLICIES_JSON"] = str(_FIREFOX_POLICIES)
    return environment


def register_nss_module(owner: Owner, home: Path) -> None:
    """Make Chromium's NSS database load the added CAs. Its headless shell reads no policy.

    The agent controls `home`, so a child process with the agent's uid edits it, and may fail.
    """
    command = ["/usr/bin/timeout", str(_REGISTER_TIMEOUT_SECONDS), "env", "-C", str(home)]
    result = subprocess.run(
        [*command, "sh", "-c", _REGISTER_NSS_MODULE, "sh", _NSS_MODULE],
        user=owner.uid,
        group=owner.gid,
        extra_groups=[],
        env={"PATH": "/usr/bin"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        check=False,
    )
    if result.returncode:
        log.warning(
            "Chromium will reject the box's CA, since ~/.pki/nssdb cannot be written. Delete it."
        )


def _write_firefox_policies(extra_cas: str) -> None:
    """Firefox imports only one certificate from each file."""
    files.make_directory(_FIREFOX_DIRECTORY)
    paths = []
    for index, certificate in enumerate(_CERTIFICATE.findall(extra_cas)):
        paths.append(str(path := _FIREFOX_DIRECTORY / f"{index}.pem"))
        files.write_file(path, f"{certificate}\n")
    files.write_file(
        _FIREFOX_POLICIES, json.dumps({"policies": {"Certificates": {"Install": paths}}})
    )


def _write_java_trust_store() -> None:
    export = ["/usr/bin/openssl", "pkcs12", "-export", "-nokeys", "-nomac", "-certpbe", "NONE"]
    export += ["-jdktrust", "anyExtendedKeyUsage", "-passout", "pass:"]
    subprocess.run([*export, "-in", _BUNDLE, "-out", _JAVA_TRUST_STORE], check=True)
    _JAVA_TRUST_STORE.chmod(0o644)
