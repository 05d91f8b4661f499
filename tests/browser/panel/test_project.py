"""Changes, checkpoints and undo in the panel."""

import json
import os
import shlex

import pytest
from playwright.sync_api import expect

from clide.host.verify.waiting import wait_until
from clide.runtime import paths

CREATE_MALICIOUS_FILE_COMMAND = r"""
    printf '<img src=x onerror=alert(1)>\n\033[2J\342\200\256\n' > "$(printf '<b>caf\351')"
"""


@pytest.fixture(scope="module")
def box(open_checkout):
    with open_checkout() as new_box:
        yield new_box.up()


@pytest.mark.slow
def test_changes_render_as_text_and_undo_restores_files(box, panel_page):
    box.run_as_agent("mkdir src node_modules; echo one > src/app.py; echo keep > notes.txt")
    checkpoints, changes = panel_page.get_section("Checkpoints"), panel_page.get_section("Changes")
    checkpoints.locator("summary").click()
    panel_page.click_button(checkpoints, "Take a checkpoint")
    panel_page.click_button(checkpoints, "Compare with checkpoint 2")
    expect(changes).to_contain_text("Since checkpoint 2 (on request")

    edit_command = "echo two > src/app.py; rm notes.txt; echo 'echo hi' > .envrc"
    box.run_as_agent(f"{edit_command}; {CREATE_MALICIOUS_FILE_COMMAND}")
    expect(panel_page.panel.locator(".host-file")).to_contain_text(".envrc", timeout=30_000)
    expect(panel_page.get_row("Changes", "node_modules")).to_contain_text("dependencies")
    dialog = panel_page.page.get_by_role("dialog")
    panel_page.click_button(changes, "View: <b>caf\\udce9")
    expect(dialog).to_contain_text("+<img src=x onerror=alert(1)>\n+\\u{1b}[2J\\u{202e}")
    expect(dialog.locator("img, b")).to_have_count(0)
    dialog.get_by_role("button", name="Undo this").click()
    wait_until(lambda: sorted(os.listdir(box.workspace)) == [".envrc", "node_modules", "src"])

    expect(changes.locator("summary")).to_contain_text("3 paths")
    panel_page.click_button(changes, "Undo all")
    expect(dialog).to_contain_text("bring back notes.txt")
    dialog.get_by_role("button", name="Undo").click()
    expect(changes.locator("summary")).to_contain_text("none")
    assert box.run_as_agent("cat src/app.py notes.txt .envrc").stdout == "one\nkeep\n"
    wait_until(
        lambda: [event["checkpoint"] for event in box.read_audit_events(event="undo")] == [2, 2]
    )


def start_run(box):
    """Simulate an agent run: take the launcher's checkpoint, sleep, and return the pid."""
    script = (
        "import time; from clide.agent.launcher.checkpoint import wait_for_checkpoint;"
        " wait_for_checkpoint('claude'); print('ready', flush=True); time.sleep(120)"
    )
    command = shlex.join([paths.PYTHON, "-I", "-c", script])
    pid = box.run_as_agent(
        f"rm -f /tmp/run.log; setsid {command} > /tmp/run.log 2>&1 & echo $!"
    ).stdout
    wait_until(lambda: box.run_as_agent("grep -q ready /tmp/run.log").succeeded)
    return int(pid)


@pytest.mark.slow
def test_new_run_resets_comparison_and_undo_rejects_stale_preview(box, panel_page):
    checkpoints, changes = panel_page.get_section("Checkpoints"), panel_page.get_section("Changes")
    dialog = panel_page.page.get_by_role("dialog")
    box.run_as_agent("mkdir -p src; echo one > src/app.py; touch older.txt")
    older_id = json.loads(box.run_cli("checkpoints", "take", "--json").stdout)["id"]
    checkpoints.locator("summary").click()
    # New rows are deferred while the mouse is over the panel.
    panel_page.page.mouse.move(100, 300)
    panel_page.click_button(checkpoints, f"Compare with checkpoint {older_id}")
    expect(changes).to_contain_text(f"Since checkpoint {older_id} ")
    commit = "git -c user.name=Ada -c user.email=a@b commit -qam"
    box.run_as_agent(f"echo mine > mine.txt; git init -q -b main .; git add src; {commit} base")
    pid = start_run(box)
    box.run_as_agent(f"echo agent > src/app.py; {commit} 'Rewrite the app'; echo agent > agent.txt")
    expect(changes).to_contain_text("before a run")

    panel_page.click_button(changes, "Undo all")
    for text in ("An agent is running", "claude, started", "Rewrite the app", "remove agent.txt"):
        expect(dialog).to_contain_text(text)
    box.run_as_agent("echo mine > later.txt")
    dialog.get_by_role("button", name="Undo").click()
    expect(panel_page.page.get_by_text("changed after the preview")).to_be_visible()
    assert (box.workspace / "later.txt").exists()

    panel_page.click_button(changes, "Undo all")
    expect(dialog).to_contain_text("remove later.txt")
    dialog.get_by_role("button", name="Undo").click()
    wait_until(lambda: not (box.workspace / "agent.txt").exists())
    assert box.run_as_agent(f"kill {pid}; cat mine.txt src/app.py").stdout == "mine\none\n"


@pytest.mark.slow
def test_badge_counts_warning_until_acknowledged(box, panel_page):
    panel_page.toggle_button.click()
    box.run_as_agent("echo 'echo hi' > .envrc")
    box.run_as_agent(f"kill {start_run(box)}")
    # A closed panel polls as seldom as every 90 s, if the last response was slow.
    expect(panel_page.toggle_button.locator(".badge")).to_have_text("1", timeout=120_000)
    panel_page.toggle_button.click()
    banner = panel_page.panel.locator(".host-file")
    expect(banner).to_contain_text(".envrc")
    panel_page.click_button(banner, "Acknowledge")
    expect(banner).to_have_count(0)
    expect(panel_page.toggle_button.locator(".badge")).to_have_text("")


@pytest.mark.slow
def test_git_watch_finding_shows_banner_until_dismissed(box, panel_page):
    box.run_as_agent("git init -q . && git config core.fsmonitor '<i>injected'")
    banner = panel_page.panel.locator(".host-file").first
    expect(banner).to_contain_text(".git/config", timeout=30_000)
    panel_page.click_button(banner, "View")
    dialog = panel_page.page.get_by_role("dialog")
    expect(dialog).to_contain_text("<i>injected")
    dialog.get_by_role("button", name="Dismiss").click()
    expect(banner).to_have_count(0)


@pytest.mark.slow
def test_viewer_cannot_access_project_sections(box, open_panel_page):
    password = "a long password for the viewer"
    result = box.run_cli("user", "add", "watcher", "--role", "viewer", input=password)
    assert result.returncode == 0, result.stderr
    panel_page = open_panel_page(login=("watcher", password))
    expect(panel_page.get_section("Services")).to_be_visible()
    expect(panel_page.get_section("Changes")).to_have_count(0)
    assert panel_page.page.evaluate("async () => (await fetch('api/project')).status") == 403
