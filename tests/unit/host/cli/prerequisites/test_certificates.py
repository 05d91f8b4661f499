from pathlib import Path

import pytest

from clide.host.cli.prerequisites import certificates
from clide.util.errors import InvalidSettingsError


def format_pem(body: str, kind: str = "CERTIFICATE") -> str:
    return f"-----BEGIN {kind}-----\n{body}\n-----END {kind}-----\n"


@pytest.fixture
def anchor_directory(open_checkout, tmp_path) -> Path:
    directory = tmp_path / "ca-certificates"
    (directory / "corp").mkdir(parents=True)
    (directory / "corp/root.crt").write_text(
        format_pem("Um9vdA==") + format_pem("a2V5", "PRIVATE KEY")
    )
    return directory


def test_bundle_contains_each_trusted_certificate_once(anchor_directory):
    (anchor_directory / "again.crt").write_text(format_pem("Um9vdA=="))
    (anchor_directory / "old.crt.disabled").write_text(format_pem("b2xk"))
    assert (
        certificates.ensure_ca_bundle("", [anchor_directory, anchor_directory / "absent"])
        == "./extra-ca.pem"
    )
    assert (
        Path("extra-ca.pem").read_bytes() == certificates.HEADER + format_pem("Um9vdA==").encode()
    )


def test_ca_removed_from_host_is_removed_from_bundle(anchor_directory):
    setting = certificates.ensure_ca_bundle("", [anchor_directory])
    (anchor_directory / "corp/root.crt").unlink()
    assert certificates.ensure_ca_bundle(setting, [anchor_directory]) == ""
    assert not Path("extra-ca.pem").exists()


@pytest.mark.parametrize("name", ["./extra-ca.pem", "mine.pem"])
def test_user_provided_bundle_is_not_modified(anchor_directory, name):
    Path(name).write_text(format_pem("bWluZQ=="))
    assert certificates.ensure_ca_bundle(name, [anchor_directory]) == name
    assert Path(name).read_text() == format_pem("bWluZQ==")


@pytest.mark.parametrize("name", ["missing.pem", "compose.yaml", "."])
def test_file_without_certificate_is_rejected(anchor_directory, name):
    with pytest.raises(InvalidSettingsError, match=r"CLIDE_EXTRA_CA: .* contains no certificate"):
        certificates.ensure_ca_bundle(name, [anchor_directory])
