import pytest

from clide.agent.toolchains.versions import select_version

AVAILABLE = ["1.9.2", "1.20.1", "1.20.14", "1.22.0", "1.22.5", "1.24.2", "1.25.0rc1", "3.0.1"]


@pytest.mark.parametrize(
    ("spec", "compatible_components", "expected_version"),
    [
        ("*", 1, "3.0.1"),
        ("1.*", 1, "1.24.2"),
        ("1.20.*", 1, "1.20.14"),
        ("1.20.1.*", 1, "1.20.1"),
        (">=1.21,<2", 1, "1.24.2"),
        ("1.25.*", 1, "1.25.0rc1"),
        ("1.22.3.*", 2, "1.22.5"),
        ("1.22.9.*", 2, "1.22.5"),
        ("1.21.4.*", 1, "1.22.5"),
        ("1.21.4.*", 2, None),
        ("1.30.*", 1, "1.24.2"),
        ("2.*", 1, None),
        ("2.*", 0, "3.0.1"),
    ],
)
def test_select_version(spec, compatible_components, expected_version):
    assert select_version(spec, AVAILABLE, compatible_components) == expected_version


def test_select_version_without_candidates():
    assert select_version("*", [], 1) is None
