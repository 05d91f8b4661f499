import asyncio
import os
import socket
import time

import pytest

from clide.agent.cli.post import post_text
from clide.runtime import paths
from clide.services.chat.turns import posts
from clide.services.chat.turns.events import HostRequested, PostedFile, PostedText, Text
from clide.util.errors import ClideError, TooLargeError


def build_posting_script(harness, *calls):
    """Return runner code that replies with the result or error of each call."""
    return f"""
from clide.runtime import paths
from clide.util.errors import ClideError
from clide.agent.cli.post import *
paths.POSTS_SOCKET, responses = {str(harness.posts_socket)!r}, []
os.chdir({str(harness.paths.workspace)!r})
for call in {calls!r}:
    try:
        responses.append(str(eval(call)))
    except ClideError as error:
        responses.append(str(error))
end("|".join(responses))
"""


def test_text_file_and_request_are_delivered_to_listener(harness):
    (harness.paths.workspace / "a.bin").write_bytes(b"\0data")
    calls = "post_text('😀' * 16000)", "post_file('a.bin')", "announce_request('0123abcd')"
    result, listener = harness.run_turn(
        build_posting_script(harness, *calls, "announce_request('<@all>')")
    )
    assert result.reply == "None|None|None|None"
    assert listener.events[1:] == [
        PostedText("😀" * 16000),
        PostedFile("a.bin", b"\0data"),
        HostRequested("0123abcd"),
    ]


def test_daemon_posts_to_its_turn_and_unrelated_process_is_rejected(harness, monkeypatch):
    monkeypatch.setattr(paths, "POSTS_SOCKET", harness.posts_socket)
    daemonize = "if os.fork(): time.sleep(60)\nos.setsid()\nif os.fork(): os._exit(0)\n"

    async def run_scenario():
        with harness.serve_posts():
            other_task, other_listener = harness.start_turn(
                "send(text='up'); time.sleep(60)", "other"
            )
            await other_listener.wait_for_event(Text)
            own_task, listener = harness.start_turn(
                daemonize + build_posting_script(harness, "post_text('mine')")
            )
            await own_task
            with pytest.raises(ClideError, match="Only an agent that a chat"):
                await asyncio.to_thread(post_text, "unrelated")
            harness.service.stop_conversation("other")
            await other_task
        assert (listener.get_events(PostedText), other_listener.get_events(PostedText)) == (
            [PostedText("mine")],
            [],
        )

    asyncio.run(run_scenario())


def test_only_a_regular_file_inside_the_workspace_is_posted(harness):
    workspace = harness.paths.workspace
    outside_file = workspace.with_name("workspace-2")
    outside_file.write_text("private")
    (workspace / "link").symlink_to(outside_file)
    (workspace / "up").symlink_to("..")
    os.mkfifo(workspace / "pipe")
    with (workspace / "large").open("wb") as large:
        large.truncate(posts.MAX_FILE_BYTES + 1)
    names = ["link", "up/workspace-2", "../workspace-2", "pipe", ".", "/dev/zero", "large"]
    before = len(os.listdir("/proc/self/fd"))
    result, listener = harness.run_turn(
        build_posting_script(harness, *(f"post_file({name!r})" for name in names))
    )
    *others, too_large = result.reply.split("|")
    assert set(others) == {f"Only a regular file inside {workspace} can be posted."}
    assert "over 50 MiB" in too_large
    assert listener.get_events(PostedFile) == []
    assert len(os.listdir("/proc/self/fd")) <= before


def test_invalid_and_excess_posts_are_rejected(harness):
    invalid_call = "send_packet(paths.POSTS_SOCKET, b'[\\xff' * 5000, [], 5)"
    result, listener = harness.run_turn(
        build_posting_script(harness, invalid_call, *["post_text('a')"] * posts.MAX_POST_COUNT)
    )
    responses = result.reply.split("|")
    assert "Invalid message" in responses[0]
    assert "may post 100 times" in responses[-1]
    assert len(listener.get_events(PostedText)) == posts.MAX_POST_COUNT - 1


def test_listener_error_is_returned_to_agent(harness, listener):
    async def on_event(event):
        if isinstance(event, PostedText):
            raise TooLargeError("Too large for this chat.")

    listener.on_event = on_event
    result, _ = harness.run_turn(build_posting_script(harness, "post_text('a')"), listener)
    assert (result.state, result.reply) == ("done", "Too large for this chat.")


_LINGERING_SOCKET_SCRIPT = """
import socket, struct
server = socket.create_server(("127.0.0.1", 0))
full = socket.create_connection(server.getsockname())
full.setblocking(False)
full.send(bytes(20 << 20))
full.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 10))
caller = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
caller.connect({posts!r})
socket.send_fds(caller, [b'{{"version": 1, "file": true}}'], [0] * {before} + [full.fileno()])
full.close()
caller.settimeout(5)
caller.recv(1000)
"""


@pytest.mark.parametrize("before", [0, 3])
def test_blocking_close_of_descriptor_does_not_block_service(harness, before, monkeypatch):
    recv_fds = socket.recv_fds
    # Delayed, so that the service holds the last reference to the descriptor.
    monkeypatch.setattr(
        socket, "recv_fds", lambda *arguments: time.sleep(0.05) or recv_fds(*arguments)
    )
    script = _LINGERING_SOCKET_SCRIPT.format(posts=str(harness.posts_socket), before=before)
    result, listener = harness.run_turn(
        script + build_posting_script(harness, "post_text('after')")
    )
    assert (result.state, listener.get_events(PostedText)) == ("done", [PostedText("after")])
