"""Boots the `checkpoints` service: opens its sockets as root, then becomes the agent's user.

That user can read the agent's private files. The agent cannot reach these processes, which have
a pid namespace of their own, nor their store, which the box does not mount.
"""

import logging
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from clide.ipc.sidecar_config import SidecarConfig, get_mount_inodes
from clide.runtime import paths
from clide.util.logs import configure_logging
from entrypoint.common import files
from entrypoint.common.listeners import UnixSocket
from entrypoint.common.process_table import ProcessTable
from entrypoint.provision.service_spec import create_directories
from entrypoint.provision.services import SIDECAR_SERVICES

_JOBS = {service.name: service.command for service in SIDECAR_SERVICES}
# Such a job starts when a client connects, and exits with status 0 once it is idle.
_SOCKETS_BY_ON_DEMAND_JOB = {
    service.name: spec.path
    for service in SIDECAR_SERVICES
    for spec in service.sockets
    if service.is_on_demand and isinstance(spec, UnixSocket)
}
_RESTART_DELAY_SECONDS = 0.2
_CONFIG_POLL_SECONDS = 0.5

Listeners = dict[Path, socket.socket]

log = logging.getLogger(__name__)


def boot_sidecar() -> NoReturn:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    config = wait_for_config()
    store = paths.CHECKPOINT_STORE / f"{config.project}-{config.uid}"
    files.make_directory(store, 0o700, owner=config.uid, group=config.gid)
    create_directories(SIDECAR_SERVICES, config.uid)
    descriptors = {
        spec.path: spec.open_listener()
        for service in SIDECAR_SERVICES
        for spec in service.sockets
        if isinstance(spec, UnixSocket)
    }
    process_table = ProcessTable(paths.SIDECAR_PROCESSES)
    os.setgroups([])
    os.setgid(config.gid)
    os.setuid(config.uid)
    exit_on_workspace_change(config)
    listeners = {path: socket.socket(fileno=fd) for path, fd in descriptors.items()}
    supervise_jobs(store, listeners, process_table)


def wait_for_config() -> SidecarConfig:
    """The box writes no configuration for a workspace that it rejects, so none is touched."""
    started_at = time.monotonic()
    while True:
        with suppress(FileNotFoundError, ValueError):
            if (config := SidecarConfig.read_current()).matches_workspace(paths.WORKSPACE):
                return config
        time.sleep(0.02 if time.monotonic() - started_at < 10 else 0.5)


def exit_on_workspace_change(initial_config: SidecarConfig) -> None:
    """If the directory is replaced and only `web` restarts, this container still has the old one.

    After the exit, the engine restarts it and mounts the new one.
    """

    def check_config(*_: object) -> None:
        with suppress(OSError, ValueError):
            config = SidecarConfig.read_current()
            if config.box_started != initial_config.box_started and not (
                config.uid == initial_config.uid
                and config.matches_workspace(paths.WORKSPACE)
                and config.settings.get("mounts", {}) == get_mount_inodes(os.environ)
            ):
                log.warning("The project directory was replaced, so the service restarts")
                os._exit(1)

    signal.signal(signal.SIGALRM, check_config)
    signal.setitimer(signal.ITIMER_REAL, _CONFIG_POLL_SECONDS, _CONFIG_POLL_SECONDS)


def supervise_jobs(store: Path, listeners: Listeners, process_table: ProcessTable) -> NoReturn:
    jobs: dict[int, str] = {}
    started_at: dict[str, float] = {}

    def stop_jobs(*_: object) -> NoReturn:
        for pid in jobs:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        for pid in jobs:
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)
        os._exit(0)

    signal.signal(signal.SIGTERM, stop_jobs)
    wakeup_fd, signal_fd = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(signal_fd, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        for job in (name for name in _JOBS if name not in jobs.values()):
            path = _SOCKETS_BY_ON_DEMAND_JOB.get(job)
            if not path or select.select([listeners[path]], [], [], 0)[0]:
                jobs[_start_job(job, store / job, listeners)] = job
                started_at[job] = time.monotonic()
        pid, status = os.waitpid(-1, os.WUNTRACED | os.WNOHANG)
        if not pid:
            inactive_listeners = [
                listeners[path].fileno()
                for job, path in _SOCKETS_BY_ON_DEMAND_JOB.items()
                if job not in jobs.values()
            ]
            if wakeup_fd in select.select([wakeup_fd, *inactive_listeners], [], [])[0]:
                os.read(wakeup_fd, 4096)
        elif os.WIFSTOPPED(status):
            os.kill(pid, signal.SIGKILL)
        elif jobs.get(pid) in _SOCKETS_BY_ON_DEMAND_JOB and status == 0:
            process_table.record_clean_exit(jobs.pop(pid))
        elif exited_job := jobs.pop(pid, None):
            log.error("%s ended, and is being started again", exited_job)
            uptime = time.monotonic() - started_at[exited_job]
            process_table.record_crash(exited_job, os.waitstatus_to_exitcode(status), uptime)
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)  # Its remaining child processes.
            time.sleep(_RESTART_DELAY_SECONDS)


def _start_job(job: str, directory: Path, listeners: Listeners) -> int:
    if pid := os.fork():
        return pid
    exit_code = 1
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
        os.setpgid(0, 0)
        configure_logging(job)
        if job not in _SOCKETS_BY_ON_DEMAND_JOB:  # It stores nothing, so it starts on a full disk.
            directory.mkdir(0o700, exist_ok=True)
        import_module(_JOBS[job]).run_service(paths.WORKSPACE, directory, listeners)
        exit_code = 0
    except Exception:
        log.exception("The job failed.")
    finally:
        sys.stdout.flush()
        os._exit(exit_code)


if __name__ == "__main__":
    configure_logging("sidecar")
    boot_sidecar()
