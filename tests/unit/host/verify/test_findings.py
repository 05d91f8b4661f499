import pytest

from clide.host.verify.findings import create_finding


@pytest.mark.parametrize(
    ("failure", "control", "verdict"),
    [
        ("", True, "pass"),
        ("", None, "pass"),
        ("", False, "UNPROVEN"),
        ("it arrived", True, "FAIL"),
        ("it arrived", False, "FAIL"),
    ],
)
def test_probe_passes_only_if_its_control_arrived(failure, control, verdict):
    finding = create_finding("A probe", failure, control=control)
    assert (finding.verdict, finding.is_failure) == (verdict, verdict != "pass")
