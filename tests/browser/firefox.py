"""Launches a stock Firefox, which runs outside the sealed lab, with access to loopback only."""

import json
import os
import shutil
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from marionette_driver.geckoinstance import DesktopInstance, GeckoInstance
from marionette_driver.marionette import Marionette

from clide.host.verify.waiting import wait_until

# Mozilla's lists, which turn off updates, telemetry, captive-portal checks and remote settings.
AUTOMATION_PREFERENCES = GeckoInstance.required_prefs | DesktopInstance.desktop_prefs
PREFERENCES = {
    "marionette.port": 0,  # Firefox picks one, and writes it to MarionetteActivePort.
    "gfx.webrender.software": True,
    "dom.ipc.processPrelaunch.enabled": False,
    # Nothing resolves. Every host but loopback goes to RejectingProxy, with no fallback.
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 1,
    "network.proxy.http": "127.0.0.1",
    "network.proxy.ssl": "127.0.0.1",
    "network.proxy.allow_bypass": False,
    "network.proxy.failover_direct": False,
    "network.notify.changed": False,  # The host's addresses change whenever a container starts.
}
ENVIRONMENT = {
    # Firefox aborts instead of connecting to a public address. Without this variable, a release
    # build also ignores the preference that turns off remote settings.
    "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1",
    "MOZ_CRASHREPORTER_DISABLE": "1",
}


class RejectingProxy:
    """An HTTP proxy that records each request line and forwards nothing."""

    def __init__(self) -> None:
        self.request_lines: list[str] = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._reject_requests, daemon=True).start()

    def close(self) -> None:
        with closing(self._listener), suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _reject_requests(self) -> None:
        with suppress(OSError):
            while True:
                with self._listener.accept()[0] as client, suppress(OSError):
                    client.settimeout(1)
                    if request := client.recv(65536):
                        self.request_lines.append(request.splitlines()[0].decode())
                        client.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")


@contextmanager
def launch_firefox(directory: Path, proxy: RejectingProxy) -> Iterator[Marionette]:
    """Yield a session of a headless Firefox whose profile and home are in `directory`."""
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    assert executable, "The browser tests need firefox-esr or firefox on PATH."
    _write_preferences(directory, proxy.port)
    # System access lets a script reach the browser's own password dialog.
    options = ["--headless", "--no-remote", "--marionette", "--remote-allow-system-access"]
    with (
        (directory / "firefox.log").open("w") as log,
        subprocess.Popen(
            [executable, *options, "--profile", directory],
            env=ENVIRONMENT | {"PATH": os.environ["PATH"], "HOME": str(directory)},
            stdout=log,
            stderr=log,
        ) as process,
    ):
        try:
            port_file = directory / "MarionetteActivePort"
            wait_until(lambda: port_file.exists() and port_file.read_text())
            driver = Marionette(port=int(port_file.read_text()))
            driver.start_session(
                {
                    "acceptInsecureCerts": True,  # Caddy's internal CA is in no trust store.
                    "pageLoadStrategy": "none",
                    "unhandledPromptBehavior": "ignore",
                }
            )
            with closing(driver.client):
                yield driver
            driver.session = None  # Or its destructor would contact the killed process.
        finally:
            process.kill()


def _write_preferences(directory: Path, proxy_port: int) -> None:
    proxy_ports = {"network.proxy.http_port": proxy_port, "network.proxy.ssl_port": proxy_port}
    lines = (
        f"user_pref({json.dumps(name)}, {json.dumps(value)});\n"
        for name, value in (AUTOMATION_PREFERENCES | PREFERENCES | proxy_ports).items()
    )
    (directory / "user.js").write_text("".join(lines).replace("%(server)s", "disabled.invalid"))
