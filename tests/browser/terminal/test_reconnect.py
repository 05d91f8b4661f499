"""After any connection loss, the page reconnects automatically to the same process."""

import socket
import threading
from contextlib import closing, suppress

import pytest
from playwright.sync_api import expect

COUNTER_COMMAND = 'clear; n=0; while sleep 0.2; do printf "\\r$$ counts $((n += 1))"; done'


class TcpProxy:
    """Forwards TCP to the box. During a partition it discards data and closes no socket."""

    def __init__(self, port):
        self._target_port, self._sockets, self._partitioned_sockets, self._is_partitioned = (
            port,
            [],
            set(),
            False,
        )
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def start_partition(self):
        self._is_partitioned = True
        self._partitioned_sockets.update(self._sockets)

    def end_partition(self):
        """Forward new connections. Existing ones still discard data, as after a NAT timeout."""
        self._is_partitioned = False

    def close(self):
        for endpoint in (self._listener, *self._sockets):
            with closing(endpoint), suppress(OSError):
                endpoint.shutdown(socket.SHUT_RDWR)

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                socket_pair = (
                    self._listener.accept()[0],
                    socket.create_connection(("127.0.0.1", self._target_port)),
                )
                self._sockets += socket_pair
                if self._is_partitioned:
                    self._partitioned_sockets.update(socket_pair)
                for pair in (socket_pair, socket_pair[::-1]):
                    threading.Thread(target=self._forward_data, args=pair, daemon=True).start()

    def _forward_data(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if source not in self._partitioned_sockets:
                    sink.sendall(data)
            if source not in self._partitioned_sockets:
                sink.shutdown(socket.SHUT_WR)


def read_counter(window):
    pid, _, count = window.wait_for_row(r"\d+ counts \d+").inner_text().split()
    return pid, int(count)


def assert_reconnects(window, initial_counter):
    window.wait_until_attached()
    pid, count = read_counter(window)
    window.wait_until(lambda: read_counter(window)[1] > count)
    assert pid == initial_counter[0]
    assert read_counter(window)[1] > initial_counter[1]
    expect(window.tabs).to_have_count(2)


@pytest.mark.parametrize("service", ["ttyd", "portal"])
@pytest.mark.slow
def test_page_reconnects_after_service_is_killed(window, service):
    window.submit_command(COUNTER_COMMAND)
    initial_counter = read_counter(window)
    with window.page.expect_websocket(lambda websocket: "/ws/web-" in websocket.url):
        window.box.kill(service)
    assert_reconnects(window, initial_counter)
    window.box.wait_until_healthy()


@pytest.mark.slow
def test_page_reconnects_after_caddy_reload_and_restart(window):
    window.submit_command(COUNTER_COMMAND)
    for command in (("kill", "--signal", "USR1"), ("restart",)):
        initial_counter = read_counter(window)
        with window.page.expect_websocket(lambda websocket: "/ws/web-" in websocket.url):
            window.box.run_compose(*command, "caddy")
        assert_reconnects(window, initial_counter)


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.parametrize("seconds", [0, 120])
def test_page_reconnects_after_network_partition(open_window, https_box, seconds):
    with closing(TcpProxy(https_box.port)) as proxy:
        window = open_window(url=https_box.url.replace(f":{https_box.port}", f":{proxy.port}"))
        window.submit_command(COUNTER_COMMAND)
        initial_counter = read_counter(window)
        proxy.start_partition()
        expect(window.connection_status).to_have_text("Reconnecting…")
        window.page.wait_for_timeout(seconds * 1000)
        proxy.end_partition()
        assert_reconnects(window, initial_counter)


@pytest.mark.slow
def test_page_reconnects_while_session_request_hangs(window):
    """As after a partition, before the browser times out its HTTP/2 connection."""
    window.submit_command(COUNTER_COMMAND)
    initial_counter = read_counter(window)
    window.page.route("**/api/session", lambda _: None)
    with window.page.expect_websocket(lambda websocket: "/ws/web-" in websocket.url):
        window.box.kill("ttyd")
    assert_reconnects(window, initial_counter)
    window.box.wait_until_healthy()
