"""Runs the git watcher as a real process on a real directory, without a box.

The process drops its capabilities, because root would bypass file modes.
"""

import ctypes
import fcntl
import multiprocessing
import os
import signal
import socket
import subprocess
import time

from clide.host.verify.waiting import wait_until
from clide.ipc import client, server, sidecar_config
from clide.ipc.protocol import Method, NoParams, Request
from clide.runtime import paths
from clide.sidecar.gitwatch import service, watcher
from clide.util.config_json import encode_config

# CLOCK_REALTIME_COARSE, the source of file timestamps.
_COARSE_CLOCK = 5
# Forking is much faster than starting an interpreter.
_FORK_CONTEXT = multiprocessing.get_context("forkserver")
_FORK_CONTEXT.set_forkserver_preload(
    ["pytest", "tests.lab.watched_project", "clide.sidecar.gitwatch.service"]
)


class WatchedProject:
    def __init__(self, directory):
        self.directory, self.process, self._lock = directory, None, None
        self.root, self.marker = directory / "project", directory / "marker"
        for name in ("project", "store", "home"):
            (directory / name).mkdir()
        (directory / "mark").write_text(f"#!/bin/sh\ntouch {self.marker}\nexit 1\n")
        (directory / "mark").chmod(0o755)
        (directory / "home/.gitconfig").write_text(
            '[user]\nname = T\nemail = t@example.test\n[protocol "file"]\nallow = always\n'
        )
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(directory / "home"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CEILING_DIRECTORIES": str(directory),
            "MARK": str(directory / "mark"),
        }
        self._box_start_time = None

    def run_shell(self, script, check=True):
        result = subprocess.run(
            ["bash", "-ec", script],
            cwd=self.root,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            check=False,
            timeout=60,
        )
        assert result.returncode == 0 or not check, result.stderr
        return result.stdout

    def runs_marker(self, script="git commit -q --allow-empty -m b"):
        self.marker.unlink(missing_ok=True)
        self.run_shell(script, check=False)
        return self.marker.exists()

    def start_box(self):
        self._lock = (self.directory / "running").open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        previous_start, self._box_start_time = self._box_start_time, time.time()
        config = sidecar_config.SidecarConfig(
            "p", 0, 0, 0, self._box_start_time, previous_start=previous_start
        )
        (self.directory / "config.tmp").write_text(encode_config(config, key="fields"))
        (self.directory / "config.tmp").replace(self.directory / "config")
        wait_until(
            lambda: time.clock_gettime(_COARSE_CLOCK) > self._box_start_time, interval_seconds=0.001
        )

    def stop_box(self):
        self._lock.close()

    def start_watcher(self, prelude=""):
        (self.directory / "s").unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.directory / "s"))
            listener.listen()
            self.process = _FORK_CONTEXT.Process(
                target=_run_watcher, args=(self.directory, listener, prelude)
            )
            self.process.start()
        self.get_findings()

    def start_all(self):
        self.start_box()
        self.start_watcher()
        return self

    def stop_watcher(self):
        self.process.terminate()
        self.process.join(60)
        assert self.process.exitcode == 0

    def stop_all(self):
        self.stop_box()
        self.stop_watcher()

    def kill_all(self):
        if self.process:
            self.process.kill()
            self.process.join()
        if self._lock:
            self.stop_box()

    def pause_watcher(self):
        os.kill(self.process.pid, signal.SIGSTOP)

    def resume_watcher(self):
        os.kill(self.process.pid, signal.SIGCONT)

    def send_request(self, method, **fields):
        return client.send_request(
            self.directory / "s", Request(method, fields), timeout_seconds=20
        )

    def get_findings(self):
        return self.send_request("findings")["findings"]

    def wait_for_findings(self, min_count=1):
        wait_until(lambda: len(self.get_findings()) >= min_count, interval_seconds=0.003)
        return self.get_findings()

    def get_findings_when_idle(self):
        """Return the findings once the watcher has processed every earlier change."""
        wait_until(lambda: self.send_request("idle")["idle"], interval_seconds=0.003)
        return self.get_findings()


class _RequestHandlers(service.RequestHandlers):
    def build_handlers(self):
        method = Method("idle", NoParams, dict)
        return [
            *super().build_handlers(),
            server.bind_handler(method, lambda *_: {"idle": self._is_idle()}),
        ]

    def _is_idle(self):
        """The kernel queues an event before the system call that causes it returns."""
        git_watcher = self._watcher
        with git_watcher.lock:
            inotify = git_watcher._monitor._inotify
            return not (
                inotify.wait_for_events(0)
                or git_watcher._enqueue_times
                or git_watcher._new_directories
                or git_watcher._full_scan
            )

    def list_findings(self):
        self._watcher.initial_scan_complete.wait()
        return super().list_findings()


def _run_watcher(directory, listener, prelude):
    os.environ["PROJECT_DIR"] = str(directory / "project")
    service.RequestHandlers = _RequestHandlers
    # A loaded machine must not time out the final scan.
    watcher._STOP_TIMEOUT_SECONDS = 30
    watcher._BOX_STOP_TIMEOUT_SECONDS = 0.02
    exec(prelude, {"watcher": watcher})
    header, no_capabilities = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    assert ctypes.CDLL(None).capset(header, no_capabilities) == 0
    paths.SIDECAR_CONFIG, paths.RUNNING_LOCK = directory / "config", directory / "running"
    listeners = {paths.GITWATCH_SOCKET: listener}
    service.run_service(directory / "project", directory / "store", listeners)
