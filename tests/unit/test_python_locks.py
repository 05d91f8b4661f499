import re
import subprocess
import sys

import pytest

from tests.paths import PROJECT

LOCKS = PROJECT / "requirements"


@pytest.mark.parametrize("group", ["box", "dev"])
def test_lock_contains_only_aiogram_3(group):
    assert re.findall(r"^aiogram==(\d+)", (LOCKS / f"{group}.txt").read_text(), re.MULTILINE) == [
        "3"
    ]


@pytest.mark.parametrize("file", ["scripts/bootstrap.sh", "Dockerfile", "bench/peers/Dockerfile"])
def test_lock_is_installed_without_dependency_resolution(file):
    text = (PROJECT / file).read_text()
    assert text.count("--require-hashes --no-deps") == text.count("--require-hashes") > 0


def test_installed_lock_satisfies_all_dependencies():
    command = [sys.executable, "-m", "pip", "check"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
