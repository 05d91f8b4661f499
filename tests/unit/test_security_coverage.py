"""tests/threats.toml maps each invariant and threat in SECURITY.md to tests of the default run."""

import os
import re
import subprocess
import sys
import tomllib

import pytest

from tests.paths import PROJECT

SECURITY = (PROJECT / "SECURITY.md").read_text()
THREAT_MAP = tomllib.loads((PROJECT / "tests/threats.toml").read_text())
CASES = [case for table in THREAT_MAP.values() for cases in table.values() for case in cases]
DEFAULT_TESTS = {name for case in CASES for name in case.get("tests", [])}
SLOW_TESTS = {name for case in CASES for name in case.get("slow_tests", [])}


def list_row_ids(heading):
    """Return the first cell of each body row of the table under the second-level `heading`."""
    section = SECURITY.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    rows = [line for line in section.splitlines() if line.startswith("|")][2:]
    return [row.split("|")[1].strip(" `") for row in rows]


@pytest.fixture(scope="module")
def cited_tests_by_path():
    cited_tests = DEFAULT_TESTS | SLOW_TESTS
    return {
        path: names
        for path in PROJECT.glob("tests/**/test_*.py")
        if (names := cited_tests.intersection(re.findall(r"def (test_\w+)", path.read_text())))
    }


@pytest.mark.parametrize("heading", ["Invariants", "Threats"])
def test_map_has_the_ids_of_the_security_page(heading):
    assert list_row_ids(heading) == list(THREAT_MAP[heading.lower()])


def test_every_case_cites_a_default_test():
    assert CASES
    assert [case for case in CASES if not case.get("tests")] == []


def test_every_cited_test_exists(cited_tests_by_path):
    assert set().union(*cited_tests_by_path.values()) == DEFAULT_TESTS | SLOW_TESTS


def test_default_run_selects_tests_and_skips_slow_tests(cited_tests_by_path):
    command = [sys.executable, "-m", "pytest", "--collect-only", "--quiet", "-m", "not slow"]
    output = subprocess.check_output(
        [*command, *cited_tests_by_path],
        cwd=PROJECT,
        env=os.environ | {"PYTEST_ADDOPTS": ""},
        text=True,
    )
    selected_tests = set(re.findall(r"^tests/\S+\.py::(?:\w+::)?(test_\w+)", output, re.MULTILINE))
    assert DEFAULT_TESTS - selected_tests == set(), "List these under slow_tests."
    assert SLOW_TESTS & selected_tests == set(), "List these under tests."
