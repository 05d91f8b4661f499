"""Collects the CA certificates added to this host, as on a network that intercepts TLS."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from clide.util.errors import InvalidSettingsError, quote_text

GENERATED_BUNDLE_PATH = "./extra-ca.pem"
HEADER = b"# This host's added CAs. scripts/setup rewrites this file while this line is here.\n"
ANCHOR_DIRECTORIES = (
    Path("/usr/local/share/ca-certificates"),
    Path("/etc/pki/ca-trust/source/anchors"),
    Path("/etc/pki/trust/anchors"),
    Path("/etc/ca-certificates/trust-source/anchors"),
)
CERTIFICATE_PATTERN = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def ensure_ca_bundle(
    configured_path: str,
    directories: Iterable[Path] = ANCHOR_DIRECTORIES,
    base_directory: Path = Path(),
) -> str:
    """Return the value for CLIDE_EXTRA_CA. A file that the user provided is never modified."""
    file = base_directory / (configured_path or GENERATED_BUNDLE_PATH)
    if file == base_directory / GENERATED_BUNDLE_PATH and (
        not file.exists() or file.read_bytes().startswith(HEADER)
    ):
        if not (bundle := collect_certificates(directories)):
            file.unlink(missing_ok=True)
            return ""
        if not file.exists() or file.read_bytes() != HEADER + bundle:
            file.write_bytes(HEADER + bundle)
            file.chmod(0o644)
    if not (file.is_file() and CERTIFICATE_PATTERN.search(file.read_bytes())):
        raise InvalidSettingsError(
            f"CLIDE_EXTRA_CA: {quote_text(str(file))} contains no certificate. Specify a PEM file,"
            " relative to .env."
        )
    return configured_path or GENERATED_BUNDLE_PATH


def collect_certificates(directories: Iterable[Path]) -> bytes:
    """Return the deduplicated certificates. A private key in the same file is not copied."""
    files = sorted(
        path for directory in directories for path in directory.rglob("*") if _is_anchor(path)
    )
    blocks = [block for file in files for block in CERTIFICATE_PATTERN.findall(file.read_bytes())]
    return b"".join(block + b"\n" for block in dict.fromkeys(blocks))


def _is_anchor(path: Path) -> bool:
    # Debian trusts only *.crt there, so users disable a CA by renaming its file.
    is_trusted = path.suffix == ".crt" or "anchors" in path.parts
    return is_trusted and path.is_file() and os.access(path, os.R_OK)
