"""Terminal ownership, sharing and uploads."""

import base64
import json
import queue
import socket
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import unix_connect

from clide.host.verify.waiting import wait_until
from clide.ipc.terminal import SESSION_ENDED
from clide.lib.auth import users
from clide.services.portal.terminals.proxy import MAX_CLIENT_COUNT
from clide.services.portal.terminals.tabs import MAX_TABS_PER_USER
from clide.services.portal.terminals.upload_store import MAX_FILE_BYTES, MAX_TOTAL_BYTES
from clide.util.file_names import sanitize_file_name
from tests.unit.services.portal.harness import (
    LOGIN,
    ORIGIN,
    TIMEOUT_SECONDS,
    attach_client,
    send_frame,
)

PASSWORD = "a long enough password"
SIZE = b'{"columns":100,"rows":30}'


class UserClient:
    def __init__(self, portal, cleanup, login):
        self._path = str(portal.path)
        cookie = portal.send_get("/", auth=login).headers["set-cookie"].partition(";")[0]
        self.headers = {"Origin": ORIGIN, "Cookie": cookie}
        token = portal.send_get("/api/session", headers=self.headers).json()["csrf"]
        self.api = cleanup.enter_context(
            httpx.Client(
                transport=httpx.HTTPTransport(uds=self._path, verify=False),
                base_url=f"{ORIGIN}/api",
                headers=self.headers | {"X-CSRF-Token": token},
                timeout=TIMEOUT_SECONDS,
            )
        )

    def open_socket(self, path):
        url = f"ws://localhost:7681{path}"
        return unix_connect(self._path, url, additional_headers=self.headers, close_timeout=0.1)

    def list_terminal_names(self):
        return [terminal["name"] for terminal in self.api.get("terminals").json()["terminals"]]

    def set_shared(self, shared):
        self.api.patch("terminals/main", json={"shared": shared}).raise_for_status()


@pytest.fixture
def owner(portal, cleanup):
    return UserClient(portal, cleanup, LOGIN)


@pytest.fixture
def add_user(portal, cleanup):
    def create_user(role):
        store = users.open_user_store(Path(portal.config.access))
        store.path.write_text(
            store.encode_records({"other": users.User.from_password(PASSWORD, role)})
        )
        return UserClient(portal, cleanup, ("other", PASSWORD))

    return create_user


def assert_closes(connection):
    with pytest.raises(ConnectionClosed):
        connection.recv(TIMEOUT_SECONDS)


@pytest.mark.parametrize("role", ["operator", "viewer"])
def test_another_user_gets_403_and_may_at_most_watch(owner, add_user, start_ttyd, role):
    ttyd, other = start_ttyd(), add_user(role)
    assert other.list_terminal_names() == []
    with pytest.raises(InvalidStatus, match="403"):
        other.open_socket("/ws/main")
    for shared in (False, True):
        owner.set_shared(shared)
        assert other.api.patch("terminals/main", json={"name": "mine"}).status_code == 403
        assert other.api.post("terminals/main/search", json={"text": "a"}).status_code == 403
        assert other.api.delete("terminals/main").status_code == 403
    assert (other.list_terminal_names(), ttyd.handshakes) == (["main"], [])


def test_viewer_opens_no_terminal(add_user):
    viewer = add_user("viewer")
    assert viewer.api.post("terminals", json={}).status_code == 403
    with pytest.raises(InvalidStatus, match="403"):
        viewer.open_socket("/ws")


def test_read_only_client_input_is_dropped_and_unsharing_disconnects_it(
    owner, add_user, start_ttyd
):
    from_watcher = queue.Queue()

    def record_watcher_messages(connection):
        for message in attach_client(connection):
            if "watch" in connection.request.path:
                from_watcher.put(message)
            send_frame(connection, b"1" + SIZE)
            send_frame(connection, b"0seen")

    start_ttyd(record_watcher_messages)
    owner.set_shared(True)
    with (
        add_user("operator").open_socket("/ws/main") as watcher,
        owner.open_socket("/ws") as owner_socket,
    ):
        assert [watcher.recv(TIMEOUT_SECONDS) for _ in "ab"] == [b"1" + SIZE, b"0seen"]
        for message in (b"0rm -rf\r", b"1" + SIZE, SIZE, b"6", b"71", b"4"):
            watcher.send(message)
        assert watcher.recv(TIMEOUT_SECONDS) == b"4"
        watcher.send(b'5{"columns":5,"rows":5,"visible":true}')
        assert [watcher.recv(TIMEOUT_SECONDS) for _ in "ab"] == [b"1" + SIZE, b"0seen"]
        watcher.send(b"4")
        assert watcher.recv(TIMEOUT_SECONDS) == b"4"
        assert list(from_watcher.queue) == [b"60", b"61000"]
        owner.set_shared(False)
        assert_closes(watcher)
        owner_socket.send(b"0still here")
        assert owner_socket.recv(TIMEOUT_SECONDS).startswith(b"0seen")


def test_read_only_clients_cannot_lock_out_owner(owner, add_user, start_ttyd):
    start_ttyd()
    owner.set_shared(True)
    viewer = add_user("viewer")
    with ExitStack() as connections:
        for _ in range(MAX_CLIENT_COUNT):
            connections.enter_context(viewer.open_socket("/ws/main"))
        with pytest.raises(InvalidStatus, match="429"):
            viewer.open_socket("/ws/main")
        connections.enter_context(owner.open_socket("/ws/main"))


def test_browser_input_never_becomes_ttyd_argument(owner, start_ttyd):
    received = []

    def send_search_result(connection):
        received.extend([connection.recv(), connection.recv()])
        connection.send(b"0<1")
        connection.send(b"02>")
        connection.recv()

    ttyd = start_ttyd(send_search_result)
    with pytest.raises(InvalidStatus, match="404"):
        owner.open_socket("/ws/main%26arg=planted")
    with owner.open_socket("/ws/main?arg=planted"):
        pass
    response = owner.api.post("terminals/main/search", json={"text": "planted"})
    assert response.json() == {"matches": 12}
    assert received[-1] == b"0" + base64.b64encode(b"planted") + b"\n"
    paths = [handshake.path for handshake in ttyd.handshakes]
    assert paths == ["/ws?arg=attach&arg=main", "/ws?arg=search&arg=main"]


def test_tabs_survive_restart_and_are_limited(portal, owner, cleanup):
    for name in ("", " ", "a\nb", "\u202eevil", "x" * 41):
        assert "printable" in owner.api.post("terminals", json={"name": name}).json()["error"]
    for _ in range(MAX_TABS_PER_USER - 1):
        owner.api.post("terminals", json={}).raise_for_status()
    assert "Close one" in owner.api.post("terminals", json={}).json()["error"]
    names = owner.list_terminal_names()
    assert len(set(names)) == MAX_TABS_PER_USER
    portal.process.kill()
    portal.process.wait()
    portal.start()
    assert UserClient(portal, cleanup, LOGIN).list_terminal_names() == names


def test_shell_exit_removes_tab_and_resets_sharing(owner, start_ttyd):
    start_ttyd(lambda connection: (connection.recv(), send_frame(connection, SESSION_ENDED)))
    owner.set_shared(True)
    added = owner.api.post("terminals", json={}).json()["id"]
    with owner.open_socket("/api/terminals/live") as live:
        assert len(json.loads(live.recv(TIMEOUT_SECONDS))["terminals"]) == 2
        for terminal in (added, "main"):
            with owner.open_socket(f"/ws/{terminal}") as connection:
                connection.send(SIZE)
                assert_closes(connection)
            (remaining,) = json.loads(live.recv(TIMEOUT_SECONDS))["terminals"]
    assert (remaining["id"], remaining["shared"]) == ("main", False)


def test_tab_stays_if_its_shell_could_not_be_ended(owner, start_ttyd):
    start_ttyd(lambda connection: None)
    added = owner.api.post("terminals", json={"name": "kept"}).json()["id"]
    assert owner.api.delete(f"terminals/{added}").status_code == 503
    assert owner.list_terminal_names() == ["main", "kept"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("..\\..\\.bashrc", "file.bashrc"),
        ("-rf *", "rf"),
        (".draft-1", "draft-1"),
        ("a\x1b[201~\n$(b).tar.gz", "a_201_b.tar.gz"),
        ("\u202egnp.exe", "gnp.exe"),
        ("𠀀" * 300 + ".png", "𠀀" * 50 + ".png"),
    ],
)
def test_upload_name_is_sanitized(name, expected):
    assert "".join(sanitize_file_name(name)) == expected


def test_oversized_or_aborted_upload_leaves_no_file(portal, owner, add_user):
    directory = Path(portal.config.uploads)

    def generate_aborted_body():
        yield b"half"
        raise ConnectionAbortedError

    def get_upload_status(size):
        """Return the status of an upload whose body is never sent."""
        request = owner.api.build_request(
            "POST", "uploads/a", headers={"Content-Length": str(size)}
        )
        head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(portal.path))
            connection.sendall(f"POST /api/uploads/a HTTP/1.1\r\n{head}\r\n".encode())
            return int(connection.recv(99).split()[1])

    assert get_upload_status(MAX_FILE_BYTES + 1) == 413
    assert owner.api.post("uploads/a", content=iter([b"unsized"])).status_code == 411
    assert add_user("viewer").api.post("uploads/a", content=b"a").status_code == 403
    with pytest.raises((ConnectionAbortedError, httpx.TransportError)):
        owner.api.post(
            "uploads/a", content=generate_aborted_body(), headers={"Content-Length": "8"}
        )
    with (directory / "large").open("wb") as sparse:
        sparse.truncate(MAX_TOTAL_BYTES - 100)
    assert get_upload_status(101) == 507
    wait_until(lambda: owner.api.post("uploads/a", content=b"a" * 100).is_success)
    assert sorted(file.name for file in directory.iterdir()) == ["a", "large"]
