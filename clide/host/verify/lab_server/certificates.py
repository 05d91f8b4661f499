"""The lab's own CA, and one certificate for all of its sites."""

import subprocess
from collections.abc import Iterable

SITE, SITE_KEY = "/lab/site.pem", "/lab/site.key"
_CA, _CA_KEY = "/lab/ca.pem", "/tmp/ca.key"


def write_certificates(subjects: Iterable[str]) -> None:
    _issue_certificate("Lab CA", _CA, _CA_KEY, "-addext", "keyUsage=critical,keyCertSign,cRLSign")
    _issue_certificate(
        *("Lab site", SITE, SITE_KEY, "-CA", _CA, "-CAkey", _CA_KEY),
        *("-addext", "basicConstraints=CA:FALSE"),
        *("-addext", f"subjectAltName={','.join(subjects)}"),
    )


def _issue_certificate(subject: str, certificate: str, key: str, *options: str) -> None:
    request = ["openssl", "req", "-x509", "-quiet", "-days", "7", "-subj", f"/CN={subject}"]
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", key]
    subprocess.run([*request, *new_key, "-out", certificate, *options], check=True)
