import json
import subprocess
import sys

import pytest


def run_explain(*arguments, text=None):
    """Run with an empty PATH, so that Docker is unavailable."""
    command = [sys.executable, "-m", "clide.cli", "explain", *arguments]
    return subprocess.run(command, input=text, capture_output=True, env={"PATH": ""}, check=False)


@pytest.mark.parametrize(
    ("command", "exit_status", "expected_prefix"),
    [("rm -rf dist", 0, b"Allowed."), ("", 0, b"Allowed."), ("rm -rf ~", 1, b"Refused (recursive")],
)
def test_explain_command_needs_no_box(command, exit_status, expected_prefix):
    result = run_explain("--command", command)
    assert result.returncode == exit_status
    assert result.stdout.startswith(expected_prefix)


def test_explain_reads_command_from_stdin():
    result = run_explain("--command", "-", "--json", text=b"echo \xff\0")
    assert (result.returncode, json.loads(result.stdout)["rule"]) == (1, "control character")


@pytest.mark.parametrize("arguments", [(), ("a.test", "--command", "ls")])
def test_explain_requires_exactly_one_of_url_and_command(arguments):
    assert run_explain(*arguments).returncode == 2
