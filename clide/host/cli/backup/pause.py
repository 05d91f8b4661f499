"""Pauses a box, so that the backup of its volumes is a consistent snapshot."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from clide.host.cli import box, process
from clide.host.cli.backup import pause_holder
from clide.host.cli.compose import Compose
from clide.host.cli.startup import start
from clide.util.errors import ClideError, ConflictError

# The engine reports a paused box as unhealthy until its next check, and `up` would restart it.
_MAX_HEALTH_INTERVAL_SECONDS = 25


@contextmanager
def pause_box(compose: Compose) -> Iterator[None]:
    # Not Caddy: it replaces its files atomically, and its health check could deadlock the pause.
    web_ids, sidecar_ids = (
        compose.check_output("ps", "--quiet", "--status=running", service).split()
        for service in ("web", "checkpoints")
    )
    if not (web_ids or sidecar_ids):
        yield
        return
    containers = [*(web_ids or [""]), *sidecar_ids]
    command, pipe = [sys.executable, "-I", pause_holder.__file__, *containers], subprocess.PIPE
    # A new session, so that it unpauses the box even if this process group is killed.
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, start_new_session=True
    ) as holder:
        assert holder.stdout
        if not holder.stdout.readline():
            cause = process.get_last_line(holder.communicate()[1])
            raise ClideError(f"Cannot pause the box; run `clide down` first: {cause}")
        try:
            yield
        finally:
            holder.communicate()
    if holder.returncode:
        raise ConflictError("The box was stopped or resumed during the backup. Retry.")
    if web := box.find_box(compose.project):
        start.wait_for_recovery(web, _MAX_HEALTH_INTERVAL_SECONDS)
