"""Pauses the containers in argv until stdin closes, which happens however the parent exits.

The first is `web`, or empty if that is not running.

It runs as a script with `python -I`, so it imports only the standard library.
"""

import signal
import subprocess
import sys
from contextlib import suppress

# If the engine starts a health check during `docker pause`, `docker unpause` hangs. It starts none
# while one is running, so `clide-health` is blocked. Podman may run none, hence the timeout.
_HOLD_HEALTH_CHECK = """cd /run/clide && : >health-hold || exit
pkill --uid 0 --exact --full 'sleep 2'
for _ in $(seq 200); do [ -s health-hold ] && break; sleep 0.05; done"""
_RELEASE_HEALTH_CHECK = "rm -f /run/clide/health-hold"


def keep_containers_paused(web: str, *others: str) -> int:
    for name in ("SIGHUP", "SIGINT", "SIGTERM"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    containers = [container for container in (web, *others) if container]
    _run_script(web, _HOLD_HEALTH_CHECK)
    if subprocess.call(["docker", "pause", *containers], stdout=subprocess.DEVNULL) == 0:
        with suppress(OSError):
            print("paused", flush=True)
            sys.stdin.readline()
    exit_status = _run_docker("unpause", *containers)
    _run_script(web, _RELEASE_HEALTH_CHECK)
    return exit_status


def _run_script(container: str, script: str) -> None:
    if container:
        _run_docker("exec", container, "sh", "-c", script)


def _run_docker(*arguments: str) -> int:
    null = subprocess.DEVNULL
    return subprocess.call(["docker", *arguments], stdin=null, stdout=null, stderr=null)


if __name__ == "__main__":
    sys.exit(keep_containers_paused(*sys.argv[1:]))
