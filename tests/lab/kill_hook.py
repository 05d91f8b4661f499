"""Loaded into the box's Python. Kills the firewall controller before a chosen side effect.

The trigger file holds the number of side effects to let through first.
"""

import os
import signal
import sys

TRIGGER = "/run/clide/kill-after"
CRASH_FLAG = "/run/clide/crash-loop"


def is_side_effect(event, arguments):
    if event == "subprocess.Popen":
        return "restore" in arguments[0]
    if event in ("os.rename", "os.remove"):
        # One of the gateway's many files represents them all.
        path = os.fspath(arguments[0])
        return ("/gateway-" not in path or "keys.map" in path) and os.path.lexists(path)
    return event == "socket.connect"


def count_side_effect(event, arguments):
    if event == "subprocess.Popen" and os.path.exists(CRASH_FLAG):
        signal.signal(signal.SIGALRM, lambda *_: os._exit(1))
        signal.getitimer(signal.ITIMER_REAL)[0] or signal.alarm(1)
    if not is_side_effect(event, arguments) or not os.path.exists(TRIGGER):
        return
    with open(TRIGGER, "r+") as trigger:
        remaining_count = int(trigger.read())
        trigger.seek(0)
        trigger.write(f"{remaining_count - 1:<8}")
    if remaining_count == 0:
        os.kill(os.getpid(), signal.SIGKILL)


if "entrypoint.controller" in sys.orig_argv:
    sys.addaudithook(count_side_effect)
