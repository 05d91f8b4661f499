import asyncio
import re
import subprocess

import pytest
import rattler
import yaml

from tests.paths import PROJECT

WORKFLOW = PROJECT / ".github/workflows/test.yaml"


def test_workflow_pins_actions_and_has_read_only_permissions():
    text = WORKFLOW.read_text()
    actions = re.findall(r"uses: (\S+)", text)
    assert actions
    assert [action for action in actions if not re.fullmatch(r".+@[0-9a-f]{40}", action)] == []
    assert yaml.safe_load(text)["permissions"] == {"contents": "read"}
    assert text.count("permissions:") == 1
    assert not re.search(r"secrets\.|pull_request_target", text)


@pytest.mark.slow
def test_actionlint_accepts_workflow_and_rejects_typo(tmp_path):
    async def install_actionlint():
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve(
            ["conda-forge"], ["actionlint 1.7.*"], virtual_packages=system
        )
        await rattler.install(records, tmp_path, execute_link_scripts=False, show_progress=False)

    def run_actionlint(text):
        command = [tmp_path / "bin/actionlint", "-"]
        return subprocess.run(command, input=text, text=True, capture_output=True, check=False)

    asyncio.run(install_actionlint())
    result = run_actionlint(WORKFLOW.read_text())
    assert (result.returncode, result.stdout) == (0, "")
    assert (
        "event_nam"
        in run_actionlint(WORKFLOW.read_text().replace("event_name", "event_nam")).stdout
    )
