"""supervisord, extended to start services immediately or on demand, and to pass descriptors.

Run as `python -m entrypoint.supervisor NAME=FD...`. It overrides some of supervisord's internal
methods, which is why that version is pinned.
"""

# ruff: noqa: E402
import fcntl
import logging
import os
import pkgutil
import select
import signal
import stat
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache

from clide.util.unused_imports import skip_imports

# supervisord does not use TLS, but its imports would load OpenSSL if they could.
sys.modules.update(dict.fromkeys(("ssl", "_hashlib")))  # type: ignore[arg-type]
# It needs these only to resolve `module:name`, and to print a sample configuration.
with skip_imports("importlib.metadata", "importlib.resources"):
    import supervisor.compat
supervisor.compat.import_spec = pkgutil.resolve_name

from supervisor.medusa.asyncore_25 import ExitNow
from supervisor.options import ProcessConfig, ServerOptions
from supervisor.process import Subprocess
from supervisor.states import ProcessStates
from supervisor.supervisord import Supervisor

from clide.runtime import inherited, on_demand, paths
from clide.util import processes
from clide.util.logs import configure_logging
from entrypoint.common import health, stall
from entrypoint.common.process_table import ProcessTable

# Above the low descriptor numbers that a child is given.
_MIN_SAVED_FD = 200
_descriptors_by_name: dict[str, int] = {}

log = logging.getLogger(__name__)


@cache
def _get_process_table() -> ProcessTable:
    return ProcessTable(paths.PROCESSES)


class ServiceProcess(Subprocess):  # type: ignore[misc]
    expected_exit_codes: tuple[int, ...] = ()

    @property
    def _descriptors(self) -> list[int]:
        return [
            _descriptors_by_name[name]
            for name in self.config.environment[inherited.NAMES_VARIABLE].split()
        ]

    def _prepare_child_fds(self) -> None:
        output = self.pipes["child_stdout"]
        child_fds = [self.pipes["child_stdin"], output, output, *self._descriptors]
        for target_fd, fd in enumerate(child_fds):
            os.dup2(fd, target_fd)
        os.closerange(len(child_fds), self.config.options.minfds)

    def _spawn_as_parent(self, pid: int) -> object:
        _get_process_table().record_start(self.config.name, pid)
        return super()._spawn_as_parent(pid)

    def transition(self) -> None:
        # A service that exits immediately is restarted at most once a second.
        if self.pid or abs(time.time() - self.laststart) >= 1:
            super().transition()

    def record_spawnerr(self, message: str) -> None:
        log.error("%s cannot start: %s", self.config.name, message)
        super().record_spawnerr(message)

    def finish(self, pid: int, status: int) -> None:
        code = os.waitstatus_to_exitcode(status)
        if not self.killing and code not in self.expected_exit_codes:
            log.error("%s ended (%s) and is being restarted", self.config.name, code)
            _get_process_table().record_crash(self.config.name, code, time.time() - self.laststart)
        else:
            _get_process_table().record_clean_exit(self.config.name)
        if self.config.name == "gateway":
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)  # A stuck worker would outlive its master.
        super().finish(pid, status)


class OnDemandProcess(ServiceProcess):
    """While inactive, its state is RUNNING with no pid, so that supervisord can still stop it."""

    expected_exit_codes = (0,)

    @property
    def _is_inactive(self) -> bool:
        return self.state == ProcessStates.RUNNING and not self.pid

    def spawn(self) -> None:
        listeners = [fd for fd in self._descriptors if stat.S_ISSOCK(os.fstat(fd).st_mode)]
        # After a crash it must run, to show the watchdog that it can.
        if self.spawnerr or select.select(listeners, [], [], 0)[0]:
            self._start_process()
            return
        self.laststart = time.time()
        self.change_state(ProcessStates.RUNNING)
        self.dispatchers = dict.fromkeys(listeners, ActivationDispatcher(self))
        with suppress(OSError):  # Without the marker, the watchdog's probe merely activates it.
            paths.get_inactive_marker(self.config.name).touch()

    def activate_service(self) -> None:
        if self._is_inactive:
            self._leave_inactive_state()
            self._start_process()
            if dependency := self.config.environment[on_demand.ACTIVATION_VARIABLE]:
                self.group.processes[dependency].activate_service()

    def stop(self) -> object:
        if not self._is_inactive:
            return super().stop()
        self._leave_inactive_state()
        return None

    def finish(self, pid: int, status: int) -> None:
        super().finish(pid, status)
        self.transition()  # Or a client would wait for the end of the next poll.

    def _start_process(self) -> None:
        paths.get_inactive_marker(self.config.name).unlink(missing_ok=True)
        super().spawn()

    def _leave_inactive_state(self) -> None:
        paths.get_inactive_marker(self.config.name).unlink(missing_ok=True)
        self.dispatchers = {}
        self.change_state(ProcessStates.STOPPED)


class ReadDispatcher:
    """The interface that supervisord's event loop requires for a watched descriptor."""

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return False


class ActivationDispatcher(ReadDispatcher):
    def __init__(self, service: OnDemandProcess) -> None:
        self.handle_read_event = service.activate_service


class SignalDispatcher(ReadDispatcher):
    """Wakes the event loop, which otherwise handles signals only after its one-second poll."""

    def __init__(self) -> None:
        self.fd, write_fd = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(write_fd, warn_on_full_buffer=False)

    def handle_read_event(self) -> None:
        os.read(self.fd, 4096)

    def close(self) -> None:
        os.close(self.fd)


class EagerSupervisor(Supervisor):  # type: ignore[misc]
    _watchdog_busy_at = 0.0

    def runforever(self) -> None:
        for group in self.process_groups.values():
            group.transition()
        dispatcher = SignalDispatcher()
        self.options.get_socket_map()[dispatcher.fd] = dispatcher
        super().runforever()

    def tick(self, now: float | None = None) -> None:
        """Kill a hung watchdog. The watchdog kills every other hung service."""
        watchdog = self.process_groups["box"].processes["watchdog"]
        report_age = health.get_report_age(watchdog.laststart) if watchdog.pid else 0
        if report_age > stall.MAX_BUSY_SECONDS or (
            report_age > 2 * health.VALID_SECONDS and not self._was_recently_busy(watchdog.pid)
        ):
            watchdog.signal(signal.SIGKILL)
        super().tick(now)
        self._reap_orphans()

    def _was_recently_busy(self, pid: int) -> bool:
        if processes.is_busy(pid):
            self._watchdog_busy_at = time.monotonic()
        return time.monotonic() - self._watchdog_busy_at < stall.RESTART_AFTER_SECONDS

    def _reap_orphans(self) -> None:
        """supervisord reaps 100 a second, and a halted fork bomb leaves thousands."""
        with suppress(ChildProcessError):
            for _ in range(200):
                if not os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    return
                self.reap()


def main(arguments: list[str]) -> None:
    for name, _, fd in (argument.partition("=") for argument in arguments):
        _descriptors_by_name[name] = fcntl.fcntl(int(fd), fcntl.F_DUPFD_CLOEXEC, _MIN_SAVED_FD)
        os.close(int(fd))
    ProcessConfig.make_process = _make_service
    # It would try a write in /tmp, which in a pod the agent may have left full.
    tempfile.tempdir = str(paths.SUPERVISOR_CONFIG.parent)
    options = ServerOptions()
    options.realize(["--configuration", str(paths.SUPERVISOR_CONFIG)])
    options.first, options.test = True, False
    # Under `docker run -t` a mere process group would share root's terminal.
    options.setpgrp = os.setsid
    with suppress(ExitNow):
        EagerSupervisor(options).main()


def _make_service(config: ProcessConfig, group: object = None) -> ServiceProcess:
    service = (
        OnDemandProcess if on_demand.ACTIVATION_VARIABLE in config.environment else ServiceProcess
    )(config)
    service.group = group
    return service


if __name__ == "__main__":
    configure_logging("supervisor")
    main(sys.argv[1:])
