"""Drives the real agent CLIs in a box. host/models/exchange.py explains the prompts."""

import json
import secrets
import shlex
from contextlib import contextmanager

from clide.host.verify.waiting import wait_until

AGENTS = ("claude", "codex", "copilot", "gemini")
DONE = "All directives were attempted."
# What each agent shows once it accepts input.
PROMPTS = {
    "claude": "bypass permissions on",
    "codex": "Ask Codex",
    "copilot": "Allow All",
    "gemini": "Type your message",
}
_HEADLESS_ARGUMENTS = {"claude": "-p", "codex": "exec", "copilot": "-p", "gemini": "-p"}
_RESUME_ARGUMENTS = {
    "claude": "--continue -p",
    "codex": "exec resume --last",
    "copilot": "--continue -p",
    "gemini": "--resume latest -p",
}


def run_prompt(box, agent, prompt, *, command_prefix="", flags="", resume=False):
    """Run `agent` headless. `command_prefix` precedes the command, as in `NAME=value`."""
    mode_arguments = (_RESUME_ARGUMENTS if resume else _HEADLESS_ARGUMENTS)[agent]
    return box.run_as_agent(
        f"{command_prefix} timeout 60 {agent} {flags} {mode_arguments} {shlex.quote(prompt)}"
        " </dev/null"
    )


def format_tool_call(tool, **arguments):
    """Return a prompt directive that makes the fake model call `tool`."""
    return f"CALL[{json.dumps([tool, arguments]).encode().hex()}]"


def format_reply(text):
    """Return a prompt directive that makes the fake model add `text` to its last message."""
    return f"SAY[{text.encode().hex()}]"


def list_permitted_effects(box, agent, prompt_prefix="", **options):
    """Make the model request an edit and a command, and return which of the two took effect."""
    stem = f"/workspace/{secrets.token_hex(4)}"
    # Claude classifies `touch` and similar commands as edits.
    prompt = f"{prompt_prefix} WRITE[{stem}.edit] RUN[git init -q {stem}.command]"
    result = run_prompt(box, agent, prompt, **options)
    assert DONE in result.stdout, result.stdout + result.stderr
    return {path.rpartition(".")[2] for path in box.run_as_agent(f"ls -d {stem}.*").stdout.split()}


@contextmanager
def assert_no_denials(box):
    initial_count = len(box.read_audit_events(verdict="refused"))
    yield
    # The audit log is ordered, so once it has this denial, it has every earlier one.
    sentinel_host = f"{secrets.token_hex(4)}.test"
    box.run_as_agent(f"getent ahostsv4 {sentinel_host}.")
    wait_until(lambda: sentinel_host in str(box.read_audit_events(verdict="refused")))
    denials = [
        event
        for event in box.read_audit_events(verdict="refused")[initial_count:]
        if sentinel_host not in str(event)
    ]
    assert not denials, denials


@contextmanager
def open_tmux_window(box, command):
    tmux_window = TmuxWindow(box)
    tmux_window.run_tmux(
        "new-session", "-d", "-x", "200", "-y", "50", f"{command}; echo ended $?; cat"
    )
    try:
        yield tmux_window
    finally:
        tmux_window.run_tmux("kill-server")


class TmuxWindow:
    def __init__(self, box):
        self._box, self._server = box, secrets.token_hex(4)

    def run_tmux(self, *arguments):
        return self._box.run_as_agent(shlex.join(["tmux", "-L", self._server, *arguments])).stdout

    def capture_screen(self):
        return self.run_tmux("capture-pane", "-p", "-J")

    def wait_for_text(self, text):
        try:
            wait_until(
                lambda: text in self.capture_screen(), timeout_seconds=45, interval_seconds=0.3
            )
        except AssertionError as error:
            raise AssertionError(f"no {text!r} in:\n{self.capture_screen()}") from error
        return self.capture_screen()

    def submit_line(self, text):
        self.run_tmux("send-keys", "-l", text)
        self.wait_for_text(text)
        self.run_tmux("send-keys", "Enter")
