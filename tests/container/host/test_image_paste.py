"""Images pasted or dropped into an agent's terminal on the host, with a real X11 clipboard."""

import base64
import re
import time

import pytest

from clide.host.verify.waiting import LabError, wait_until
from clide.runtime import paths
from tests.lab.agents import AGENTS
from tests.lab.box import CLI
from tests.lab.clipboard import create_png, open_clipboard
from tests.lab.host_terminal import run_in_terminal

CLAUDE_READY_PATTERN = "bypass.{1,12}permissions"


@pytest.fixture(scope="module")
def clipboard():
    with open_clipboard() as x11_clipboard:
        yield x11_clipboard


def open_agent(box, clipboard, *arguments):
    assignments = [f"{name}={value}" for name, value in clipboard.variables.items()]
    return run_in_terminal(box, "env", *assignments, *CLI, *arguments)


def type_after_pause(host, text):
    """As a user does. A key that directly follows other input counts as part of it."""
    time.sleep(0.5)
    host.type_text(text)


def list_uploads(box):
    return set(box.run_as_agent(f"ls {paths.UPLOADS}").stdout.split())


def submit_and_wait_for_image(lab, box, host, image, directive=""):
    get_arrivals = lab.record_arrivals()
    type_after_pause(host, f"{directive}Describe")
    host.wait_for_text("Describe")
    type_after_pause(host, "\r")
    encoded_image = base64.b64encode(image).decode()
    try:
        wait_until(lambda: encoded_image in str(get_arrivals("prompt", box)), timeout_seconds=40)
    except LabError:
        excerpts = re.findall(r".{200}(?:uploads/\w|iVBOR).{200}", str(get_arrivals("prompt", box)))
        pytest.fail(f"{box.run_as_agent('tmux capture-pane -p').stdout}\n{excerpts}")


def test_only_the_paste_key_sends_the_clipboards_image_to_the_model(lab, box, clipboard):
    clipboard.copy_content(image := create_png())
    initial_uploads = list_uploads(box)
    with open_agent(box, clipboard, "claude") as host:
        host.wait_for_text(CLAUDE_READY_PATTERN)
        # What a terminal that echoes the text of a query would reply.
        type_after_pause(host, "\x1b]l\x1b[118;5u\x1b\\")
        type_after_pause(host, "marker")
        host.wait_for_text("marker")
        assert list_uploads(box) == initial_uploads
        type_after_pause(host, "\x16")
        host.wait_for_text("Image.{1,12}#1")
        assert len(list_uploads(box) - initial_uploads) == 1
        submit_and_wait_for_image(lab, box, host, image)
        host.process.terminate()
        host.wait_for_exit()


@pytest.mark.slow
def test_dropped_file_is_sent_only_once_confirmed(lab, box, clipboard, tmp_path):
    (declined := tmp_path / "declined.png").write_bytes(create_png())
    (confirmed := tmp_path / "screen shot.png").write_bytes(image := create_png())
    initial_uploads = list_uploads(box)
    with open_agent(box, clipboard, "claude") as host:
        host.wait_for_text(CLAUDE_READY_PATTERN)
        for path, answer in ((declined, "n"), (confirmed, "y")):
            type_after_pause(host, f"\x1b[200~'{path}' \x1b[201~")
            host.wait_for_text(f'{path.name}" to the box')
            host.screen = ""
            type_after_pause(host, answer)
            host.wait_for_text("declined" if answer == "n" else "Image.{1,12}#")
        assert list_uploads(box) - initial_uploads == {"screen_shot.png"}
        submit_and_wait_for_image(lab, box, host, image)
        host.process.terminate()
        host.wait_for_exit()


@pytest.fixture(scope="module")
def keyed_box(open_checkout):
    keys = {
        "OPENAI_API_KEY": "sk-proj-canary-openai",
        "GEMINI_API_KEY": "AIza-canary-gemini",
        "GH_TOKEN": "github_pat_canary_github",
    }
    with open_checkout(keys) as new_box:
        yield new_box.up("web")


@pytest.mark.slow
@pytest.mark.parametrize("agent", AGENTS[1:])
def test_other_agents_send_a_pasted_image(lab, keyed_box, clipboard, agent):
    clipboard.copy_content(image := create_png())
    initial_uploads = list_uploads(keyed_box)
    prompt_arguments = {"codex": ["Hello"], "gemini": ["-i", "Hello"]}.get(agent, [])
    with open_agent(keyed_box, clipboard, agent, *prompt_arguments) as host:
        # Codex shows its input line early, and takes a path as text until it has started.
        host.wait_for_text("attempted" if prompt_arguments else "commands")
        type_after_pause(host, "\x1b[27;5;118~")
        host.wait_for_text("pasted|Image.{1,12}#1")
        (name,) = list_uploads(keyed_box) - initial_uploads
        # Gemini CLI skips the image of an @ reference, so its model has to read the file.
        directive = f"READ[{paths.UPLOADS / name}] " if agent == "gemini" else ""
        submit_and_wait_for_image(lab, keyed_box, host, image, directive)
        host.process.terminate()
        host.wait_for_exit()
