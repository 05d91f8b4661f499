"""`clide-control`, with which the host command reads the box's status and changes its policy.

Each call prints one JSON object. Every version has it, so `clide halt` works on an outdated box.
"""

import json
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any, NoReturn

from clide.ipc import controller
from clide.runtime import paths
from clide.util.errors import ClideError, ConflictError, InvalidInputError, ServiceUnavailableError
from clide.util.garbage_collection import defer_collection
from entrypoint.common import files, health

_USAGE = (
    "Use status, halt, policy, sync [SHA256], grant ENTRY SECONDS, revoke ENTRY, user, token"
    " or relay-token."
)
# A file that was saved on the host can take this long to appear in a virtual machine.
_FILE_SYNC_TIMEOUT_SECONDS = 3


def run_command(arguments: list[str]) -> Any:
    match arguments:
        case ["status"]:
            return _get_status()
        case ["halt"]:
            controller.halt_agent()
            return {}
        case ["policy"]:
            return json.loads(paths.POLICY.read_text())
        case ["sync", *digests] if len(digests) < 2:
            for digest in digests:
                _wait_for_settings(digest)
            controller.sync_settings()
            return _get_status()
        case ["grant", entry, seconds] if seconds.isascii() and seconds.isdigit():
            controller.grant_entry(entry, min(int(seconds), controller.MAX_GRANT_SECONDS))
            return {**_get_status(), "now": time.time()}
        case ["revoke", entry]:
            was_granted = controller.revoke_entry(entry)
            return {**_get_status(), "revoked": was_granted}
        case ["user" | "token" as kind, *rest]:
            # Imported late, to keep the other commands fast.
            from entrypoint.control_cli import access

            return (
                access.run_user_command(rest) if kind == "user" else access.run_token_command(rest)
            )
        case ["relay-token", *rest]:
            from entrypoint.control_cli import relay_tokens

            return relay_tokens.run_relay_token_command(rest)
    raise InvalidInputError(_USAGE)


def _get_status() -> dict[str, Any]:
    health_check = subprocess.run(["clide-health"], capture_output=True, text=True, check=False)
    return {"version": 1, **controller.read_status(), "health": health_check.stdout.strip()}


def _wait_for_settings(digest: str) -> None:
    import hashlib  # It loads OpenSSL, which the other commands do not need.

    deadline = time.monotonic() + _FILE_SYNC_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError), files.open_mounted_file(paths.SETTINGS / ".env") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == digest:
                return
        time.sleep(0.02)
    raise ConflictError(
        "The box sees another .env than the one just saved. Try again, or restart it."
    )


def _describe_boot_failure() -> str:
    """After a boot error, a box that the engine restarts waits, with that error as its health."""
    with suppress(OSError):
        if not paths.STATUS.exists():
            return f"The box has not started: {health.read_last_report()}"
    return "The box has not started, or this is not root. See the box's log."


def main() -> NoReturn:
    defer_collection()
    try:
        print(json.dumps(run_command(sys.argv[1:])))
        sys.exit(0)
    except ClideError as exception:
        error = exception
    except (FileNotFoundError, PermissionError):
        error = ServiceUnavailableError(_describe_boot_failure())
    print(json.dumps({"error": str(error), "code": error.code}))
    sys.exit(1)
