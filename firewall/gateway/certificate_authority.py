"""The box's CA, and the leaf certificates that the gateway presents when it terminates TLS."""

import secrets
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from clide.util.atomic_files import write_durably

_NEW_KEY_OPTIONS = (
    "-newkey",
    "ec",
    "-pkeyopt",
    "ec_paramgen_curve:P-256",
    "-noenc",
    "-keyout",
    "-",
)
_CERTIFICATE_HEADER = "-----BEGIN CERTIFICATE-----"
_CA_VALIDITY_DAYS = 7300
_CA_EXTENSIONS = ["basicConstraints=critical,CA:TRUE,pathlen:0", "keyUsage=critical,keyCertSign"]
# The longest validity that every client accepts, and far longer than a box runs.
_LEAF_VALIDITY_DAYS = 397
_MAX_NAMES_PER_CERTIFICATE = 100


@dataclass(frozen=True)
class CertificateAuthority:
    # The key and the certificate, in a file that only root can read.
    pem_path: Path

    @classmethod
    def load_or_create(cls, directory: Path) -> "CertificateAuthority":
        pem_path = directory / "authority-v1.pem"
        if not pem_path.exists():
            subject = f"/O=clide/CN=clide box {secrets.token_hex(4)}"
            write_durably(
                pem_path,
                _issue_certificate(subject, _CA_VALIDITY_DAYS, _CA_EXTENSIONS).encode(),
                0o600,
            )
        return cls(pem_path)

    def read_certificate(self) -> str:
        return _CERTIFICATE_HEADER + self.pem_path.read_text().partition(_CERTIFICATE_HEADER)[2]

    def issue_leaf_certificates(self, names: Iterable[str]) -> list[str]:
        """Return PEM texts, each a key and a certificate, that together cover `names`.

        HAProxy generates any other certificate on demand; see generated_certificates.c.
        """
        sorted_names = sorted(names)
        starts = range(0, len(sorted_names), _MAX_NAMES_PER_CERTIFICATE)
        return [
            self._issue_leaf_certificate(sorted_names[start : start + _MAX_NAMES_PER_CERTIFICATE])
            for start in starts
        ]

    def _issue_leaf_certificate(self, names: list[str]) -> str:
        extensions = [
            "basicConstraints=critical,CA:FALSE",
            "keyUsage=critical,digitalSignature",
            "extendedKeyUsage=serverAuth",
            "subjectAltName=" + ",".join(f"DNS:{name}" for name in names),
        ]
        return _issue_certificate(
            "/O=clide", _LEAF_VALIDITY_DAYS, extensions, "-CA", str(self.pem_path)
        )


def _issue_certificate(subject: str, days: int, extensions: list[str], *options: str) -> str:
    # Backdated, since a laptop's virtual machine can resume with its clock behind.
    not_before = f"{datetime.now(UTC) - timedelta(days=1):%Y%m%d%H%M%SZ}"
    command = [
        "/usr/bin/openssl",
        "req",
        "-x509",
        "-config",
        "/dev/null",
        *_NEW_KEY_OPTIONS,
        *options,
    ]
    command += ["-subj", subject, "-not_before", not_before, "-days", str(days)]
    command += [argument for extension in extensions for argument in ("-addext", extension)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
