"""Reports, as the box stops, the files that the agent changed and that the host may execute."""

import threading
from concurrent.futures import Future

from clide.host.cli import checkpoint_client, rpc, sidecar
from clide.host.cli.compose import Compose
from clide.host.cli.sidecar import Sidecar
from clide.ipc import checkpoints, gitwatch
from clide.ipc.checkpoint_results import WarningList
from clide.lib.checkpoints import change_report
from clide.runtime import paths
from clide.util import console
from clide.util.errors import ClideError

_REPORT_TIMEOUT_SECONDS = 30
_NO_CHANGES: WarningList = {"warnings": []}


def list_findings(container: Sidecar) -> list[gitwatch.FindingDetails]:
    try:
        return container.send_request(paths.GITWATCH_SOCKET, gitwatch.LIST_FINDINGS())["findings"]
    except ClideError as error:
        console.print_message(f"Cannot get the git watcher's findings. {error}")
        return []


def stop_box_and_report(compose: Compose) -> None:
    """Stop the agent first, so that the report is final.

    A failure here does not fail the command.
    """
    report: Future[list[str]] = Future()

    def collect_report(container: Sidecar) -> None:
        try:
            report.set_result(_collect_warnings(container))
        except Exception as error:
            report.set_exception(error)

    try:
        if not (container := sidecar.find_sidecar(compose.project)):
            return
        compose.check_output("stop", "web")
        rpc.require_same_version(container.version_label)
        threading.Thread(target=collect_report, args=[container], daemon=True).start()
        lines = report.result(_REPORT_TIMEOUT_SECONDS)
    except Exception as error:
        console.print_message(
            f"The changes were not checked. {str(error) or 'The check timed out.'} Run `clide"
            " diff`."
        )
        return
    if lines:
        print(change_report.join_paragraphs(lines), flush=True)


def _collect_warnings(container: Sidecar) -> list[str]:
    diff: WarningList
    try:
        diff = checkpoint_client.send_request(
            container, checkpoints.DIFF("start"), "Checking the changes"
        )
    except ClideError as error:
        console.print_message(f"The changes were not checked. {error}")
        diff = _NO_CHANGES
    lines = change_report.describe_warnings(diff, list_findings(container))
    return lines + change_report.describe_warning_commands(diff["warnings"])
