"""What was imported and what was left out, for the commands' output and `clide status`."""

import json
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from clide.host.cli import projects
from clide.host.cli.box import Box
from clide.host.cli.projects import Project
from clide.runtime.import_layout import BOX_DIRECTORY, NOTES_FILE
from clide.util import console
from clide.util.errors import escape_text

REPORT_NAME = "import-report.json"
_MAX_PRINTED_COUNT = 10
_MAX_BOX_OUTPUT_BYTES = 32_768
_APPLY_TIMEOUT_SECONDS, _READ_TIMEOUT_SECONDS = 60, 10
_READ_NOTES_SCRIPT = f"""{{
[ -d {BOX_DIRECTORY} ] || echo 'None of this is applied, since `clide up` did not start the box.'
/usr/bin/cat "$HOME/{NOTES_FILE}"
}}"""


def read_report(project: Project) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return dict(json.loads((projects.get_record_directory(project) / REPORT_NAME).read_bytes()))
    return {"imported": [], "notes": []}


def get_status(running_box: Box) -> dict[str, Any]:
    report = read_report(running_box.project)
    if report["imported"]:
        report["notes"] += _run_in_box(running_box, _READ_NOTES_SCRIPT, _READ_TIMEOUT_SECONDS)
    return report


def apply_in_box(running_box: Box) -> None:
    """Otherwise the box applies the export when an agent or a shell next starts."""
    command = "/usr/local/bin/clide-helper apply-import 2>&1"
    print_notes(_run_in_box(running_box, command, _APPLY_TIMEOUT_SECONDS))


def print_notes(notes: Sequence[str]) -> None:
    for note in notes[:_MAX_PRINTED_COUNT]:
        console.print_message(note)
    if hidden_count := len(notes[_MAX_PRINTED_COUNT:]):
        console.print_message(f"`clide status --all` shows {hidden_count} more import notes.")


def _run_in_box(running_box: Box, script: str, timeout_seconds: int) -> list[str]:
    """The agent controls the output, so it is bounded, escaped and only ever displayed."""
    script += f" | /usr/bin/head -c {_MAX_BOX_OUTPUT_BYTES}"
    command = running_box.build_exec_command(
        "clide-enter", "/usr/bin/timeout", str(timeout_seconds), "/bin/sh", "-c", script
    )
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as client:
        assert client.stdout
        timer = threading.Timer(2 * timeout_seconds, client.kill)
        timer.start()
        output = client.stdout.read(_MAX_BOX_OUTPUT_BYTES)
        timer.cancel()
        client.kill()
    return [f"In the box: {escape_text(line)}" for line in _split_lines(output)]


def _split_lines(output: bytes) -> list[str]:
    return [line.removeprefix("clide: ") for line in output.decode(errors="replace").splitlines()]
