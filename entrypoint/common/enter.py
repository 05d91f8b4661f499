"""`clide-enter COMMAND...`: the only way to run a command as the agent's user.

Every agent command starts here, so this module imports little.
"""

import ctypes
import json
import os
import resource
import signal
import stat
import sys
from contextlib import suppress

TYPE_CHECKING = False  # Importing typing would add a tenth to its time.
if TYPE_CHECKING:
    from typing import NoReturn

_ACCOUNT_FILE = "/run/clide/agent/account.json"
_TIME_ZONE_FILE = "/mnt/host/time-zone"
_PROJECT_TOOLS_SHIM = "/opt/clide/shims/with-project-tools"
_TOOL_VERSION_NAMES = (
    *(".tool-versions", "mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml"),
    *("mise/config.toml", ".mise/config.toml", ".config/mise.toml", ".config/mise"),
)
_INHERITED_VARIABLES = ("TERM", "COLORTERM")
_PR_SET_NO_NEW_PRIVS = 38
_PIDS_MAX_FILES = ("/sys/fs/cgroup/pids.max", "/sys/fs/cgroup/pids/pids.max")
_RESERVED_PROCESS_COUNT = 1024
# The uid's threads on the host count too, so a desktop alone could use up a lower limit.
_MIN_PROCESS_LIMIT = 8192
_MAX_OPEN_FILE_COUNT = 1 << 20


def forbid_new_privileges() -> None:
    """compose.yaml asks the engine for this, but a plain `docker run` may not."""
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot set no-new-privileges")


def raise_open_file_limit() -> None:
    """An engine's default may be 1,024, which a large build or a few hundred downloads exhaust."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, _MAX_OPEN_FILE_COUNT), hard))


def get_time_zone_variables() -> dict[str, str]:
    """`clide up` writes the zone's name and its POSIX rule. The image lacks legacy names."""
    try:
        with open(_TIME_ZONE_FILE) as file:
            name, _, rule = file.read().partition("\n")
    except OSError:
        return {}
    return {"TZ": name if os.path.isfile(f"/usr/share/zoneinfo/{name}") else rule}


def exec_as_agent(command: list[str]) -> "NoReturn":
    try:
        with open(_ACCOUNT_FILE) as file:
            account = json.load(file)
    except OSError:
        sys.exit("clide-enter: the box has not started. See `docker compose logs web`.")
    inherited_variables = {
        name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ
    }
    environment = inherited_variables | get_time_zone_variables() | account["environment"]
    # These name the agent's files, so gosu, which starts as root, must not load with them.
    loader_assignments = [
        f"{name}={environment.pop(name)}" for name in list(environment) if name.startswith("LD_")
    ]
    # gosu sets HOME from /etc/passwd, which has no entry for the workspace owner's uid.
    directory = "/workspace" if os.getcwd() == "/" else "."
    # clide's own programs have absolute paths, and must not source the agent's cache.
    if "/" not in command[0] and any(map(_has_tool_version_file, {directory, "/workspace"})):
        command = [_PROJECT_TOOLS_SHIM, *command]
    assignments = [f"HOME={environment['HOME']}", *loader_assignments]
    command = ["/usr/bin/env", "-C", directory, *assignments, *command]
    if os.getuid() == 0:
        _require_exclusive_terminal()
        _chown_standard_streams(account["uid"])
        command = ["/usr/sbin/gosu", f"{account['uid']}:{account['gid']}", *command]
    _reserve_resources_for_services()
    raise_open_file_limit()
    forbid_new_privileges()
    os.closerange(3, _MAX_OPEN_FILE_COUNT)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(command[0], command, environment)


def _has_tool_version_file(directory: str) -> bool:
    return any(os.path.lexists(f"{directory}/{name}") for name in _TOOL_VERSION_NAMES)


def _reserve_resources_for_services() -> None:
    """Give the firewall and the portal priority for memory, CPU and pids."""
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("500")
    os.nice(19)  # Relative to the box's own processes. The box's share of the host is unchanged.
    for path in _PIDS_MAX_FILES:
        with suppress(OSError, ValueError), open(path) as file:
            if (process_limit := int(file.read()) - _RESERVED_PROCESS_COUNT) >= _MIN_PROCESS_LIMIT:
                resource.setrlimit(resource.RLIMIT_NPROC, (process_limit, process_limit))


def _require_exclusive_terminal() -> None:
    """With TIOCSTI the agent could type into a root shell on the same terminal."""
    own_tty = _get_tty_number("self")
    other_pids = (pid for pid in os.listdir("/proc") if pid.isdigit() and int(pid) != os.getpid())
    if own_tty and any(_get_tty_number(pid) == own_tty for pid in other_pids):
        sys.exit(
            "clide-enter: a root process shares this terminal, and the agent could type into it."
            " Run `exec clide-enter bash`, or `docker compose exec web clide-enter bash`."
        )


def _get_tty_number(pid: str) -> int:
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as status:
        return int(status.read().rpartition(b")")[2].split()[4])
    return 0


def _chown_standard_streams(uid: int) -> None:
    """Let the agent open /dev/stdout and /dev/tty again, as the engine does for `exec -u`."""
    for fd in range(3):
        with suppress(OSError):
            if os.isatty(fd) or stat.S_ISFIFO(os.fstat(fd).st_mode):
                os.fchown(fd, uid, -1)


def main() -> "NoReturn":
    exec_as_agent(sys.argv[1:] or ["bash", "-l"])
