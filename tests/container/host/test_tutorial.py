"""The steps of docs/tutorial.md, with the lab's model API and one of its hosts."""

import pytest

from tests.lab.agents import DONE
from tests.lab.server import require_cli_output
from tests.paths import PROJECT

TUTORIAL = (PROJECT / "docs/tutorial.md").read_text().replace("docs.python.org", "unlisted.test")
API_KEY = "sk-ant-api03-canary-tutorial"
CURL_ARGUMENTS = ("exec", "curl", "-sSI", "https://unlisted.test/")


@pytest.mark.slow
def test_tutorial_commands_print_the_documented_output(create_box):
    box = create_box()
    assert box.url in require_cli_output(box, "up")
    box.run_as_agent("git init -q; echo 'print(\"hello\")' > hello.py")
    require_cli_output(box, "status")

    require_cli_output(box, "login", "claude", "--key", input=API_KEY)
    assert require_cli_output(box, "exec", "printenv", "ANTHROPIC_API_KEY") not in ("", API_KEY)
    assert DONE in require_cli_output(box, "claude", "-p", "RUN[echo greet >> hello.py]")

    denial = box.run_cli(*CURL_ARGUMENTS)
    assert denial.returncode == 6
    assert denial.stderr in TUTORIAL
    header, row = require_cli_output(box, "blocked").splitlines()[:2]
    assert " ".join(header.split()) in " ".join(TUTORIAL.split())
    assert row.split()[:3] == ["unlisted.test", "lookup", "1"]
    assert row.endswith("clide allow unlisted.test")
    confirmation = require_cli_output(box, "allow", "unlisted.test")
    assert f"\n{confirmation}\n```" in TUTORIAL
    assert require_cli_output(box, *CURL_ARGUMENTS).startswith("HTTP/")

    assert "hello.py" in require_cli_output(box, "diff")
    assert "+greet" in require_cli_output(box, "diff", "hello.py")
    assert "clide undo" in require_cli_output(box, "undo", "--yes")
    assert (box.workspace / "hello.py").read_text() == 'print("hello")\n'
    require_cli_output(box, "down")
