"""Runs the real bridge against an in-memory platform and executor, on a virtual clock."""

import asyncio
import itertools
import re
import selectors
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from functools import wraps

from clide.lib.chat.config import ChatConfig
from clide.services.chat.bridge.markdown import count_utf16_units
from clide.services.chat.bridge.service import open_bridge
from clide.services.chat.inbox.store import Inbox
from clide.services.chat.platform import (
    ButtonPress,
    Channel,
    Command,
    Message,
    PlatformError,
    Principal,
    Room,
    Sender,
)
from clide.services.chat.turns.events import Session, ShellResult, Text, TurnResult
from clide.util.errors import InvalidInputError

OWNER, COLLABORATOR, UNLISTED_USER = (Sender(f"U0000000{n}", f"user {n}") for n in (1, 2, 3))
GENERAL, OTHER = Channel("C00000001"), Channel("C00000002")
DIRECT = Channel("D00000001", is_direct=True)


class _VirtualTimeSelector(selectors.DefaultSelector):
    now, jobs = 1000.0, ()

    def select(self, timeout=None):
        """Virtual time does not advance while an executor thread is running."""
        self.jobs = [job for job in self.jobs if not job.done()]
        ready = super().select(0.001 if self.jobs else 0)
        self.now += 0 if ready or self.jobs else timeout or 0
        return ready


def run_in_virtual_time(test):
    @wraps(test)
    def run_test(bridge, **fixtures):
        selector = _VirtualTimeSelector()
        loop = asyncio.SelectorEventLoop(selector)
        loop.time = lambda: selector.now
        run_in_executor = loop.run_in_executor

        def run_tracked_job(*call):
            selector.jobs = [*selector.jobs, job := run_in_executor(*call)]
            return job

        async def main():
            await bridge.start()
            try:
                await test(bridge=bridge, **fixtures)
            finally:
                await bridge.stop()
            assert len(asyncio.all_tasks()) == 1

        loop.run_in_executor = run_tracked_job
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(main())

    return run_test


def get_loop_time():
    return asyncio.get_running_loop().time()


@dataclass
class Post:
    channel_id: str
    text: str
    buttons: dict = field(default_factory=dict)
    data: bytes | None = None


class FakePlatform:
    name, max_text_length, max_file_bytes = "slack", 2000, 100_000
    post_interval_seconds, accepts_direct_messages, prefix = 1.0, True, "/"

    def __init__(self):
        self.posts, self.calls, self.rooms, self.message_ids = [], [], {}, itertools.count(1)
        self.owner_ids, self.failing_methods, self.delays = frozenset(), set(), {}
        self.is_down, self.has_threads, self.rooms_are_private = False, True, True

    def get_connection_error(self):
        return "It is down." if self.is_down else None

    def get_command_prefix(self, channel_id):
        return self.prefix

    def parse_mention(self, token):
        match = re.fullmatch(r"<@(\w+)>", token)
        return match and Principal("user", match[1])

    async def _record_call(self, name):
        self.calls.append((name, get_loop_time()))
        await asyncio.sleep(self.delays.get(name, 0))
        if self.is_down or name in self.failing_methods:
            raise PlatformError(f"{name} failed.")

    async def fetch_owner_ids(self):
        await self._record_call("owners")
        return self.owner_ids

    async def send_message(self, channel_id, text, buttons=()):
        await self._record_call("send")
        assert 0 < count_utf16_units(text) <= self.max_text_length
        assert all(len(button.value) <= 64 for button in buttons)
        self.posts.append(
            Post(channel_id, text, {button.label: button.value for button in buttons})
        )
        return str(len(self.posts) - 1)

    async def edit_message(self, channel_id, message_id, text):
        await self._record_call("edit")
        assert 0 < count_utf16_units(text) <= self.max_text_length
        self.posts[int(message_id)] = Post(channel_id, text)

    async def send_file(self, channel_id, name, data):
        await self._record_call("send_file")
        self.posts.append(Post(channel_id, name, data=data))

    async def open_thread(self, message, title):
        await self._record_call("open_thread")
        if message.channel.parent_id or not self.has_threads:
            return message.channel
        return Channel(f"{message.channel.id}/{message.id}", message.channel.id)

    async def create_room(self, origin_channel, name, members):
        await self._record_call("create_room")
        self.rooms[f"G-{name}"] = {member.id for member in members}
        return Room(Channel(f"G-{name}"), self.rooms_are_private)

    async def share_room(self, room_id, members):
        await self._record_call("share_room")
        self.rooms[room_id] = {member.id for member in members}

    async def delete_room(self, room_id):
        await self._record_call("delete_room")
        del self.rooms[room_id]


class FakeExecutor:
    """`script(turn, listener)` simulates the agent."""

    queue_counts = (0, 0)

    def __init__(self):
        self.turns, self.commands, self.cancelled_count, self.script = [], [], 0, self.echo_prompt

    async def echo_prompt(self, turn, listener):
        await listener.on_event(Text(f"echo {turn.prompt}"))

    async def validate_options(self, agent, mode, working_directory):
        if (
            agent not in ("claude", "codex")
            or ".." in working_directory
            or (agent, mode) == ("codex", "plan")
        ):
            raise InvalidInputError("The agent cannot use these options.")
        return working_directory.strip("/")

    async def run_turn(self, turn, listener):
        self.turns.append(turn)
        try:
            await listener.on_event(Session(f"session-{len(self.turns)}"))
            return await self.script(turn, listener) or TurnResult("done")
        except asyncio.CancelledError:
            self.cancelled_count += 1
            raise

    async def run_shell_command(self, conversation_id, user, working_directory, command):
        self.commands.append((working_directory, command))
        return ShellResult(3, "```\n\x1b@everyone")


class FakeInteraction:
    def __init__(self):
        self.acknowledged_time, self.replies = None, []

    async def send_acknowledgement(self):
        self.acknowledged_time = get_loop_time()

    async def send_reply(self, text):
        assert self.acknowledged_time
        self.replies.append(text)

    @property
    def text(self):
        return "\n".join(self.replies)


class BridgeHarness:
    def __init__(self, directory, monkeypatch):
        self.directory, self.monkeypatch = directory, monkeypatch
        self.platform, self.executor, self.audit_events = FakePlatform(), FakeExecutor(), []
        self.config = ChatConfig(owners=(OWNER.id, "1001"))
        (directory / "inbox").mkdir()

    async def start(self):
        self._exit_stack, inbox = AsyncExitStack(), Inbox(self.directory / "inbox")
        bridge_context = open_bridge(
            self.platform, lambda: self.config, self.executor, inbox, self, self.directory
        )
        self.on_event = await self._exit_stack.enter_async_context(bridge_context)
        await asyncio.sleep(0.01)

    async def stop(self):
        await self._exit_stack.aclose()

    async def restart_bridge(self):
        await self.stop()
        await self.start()

    def record_event(self, event, verdict, **fields):
        self.audit_events.append({"event": event, "verdict": verdict, **fields})

    def update_config(self, **changes):
        self.config = replace(self.config, **changes)

    @property
    def texts(self):
        return [post.text for post in self.platform.posts]

    @property
    def prompts(self):
        return [turn.prompt for turn in self.executor.turns]

    async def send_message(self, sender, channel, text, *, mention=False, files=(), wait=10):
        """Return the thread that the message would open."""
        message = Message(
            sender, channel, str(next(self.platform.message_ids)), text, mention, files
        )
        self.on_event(message)
        if wait:
            await asyncio.sleep(wait)
        return Channel(f"{channel.id}/{message.id}", channel.id)

    async def send_command(self, sender, channel, name, arguments="", wait=10):
        self.on_event(Command(sender, channel, name, arguments, interaction := FakeInteraction()))
        if wait:
            await asyncio.sleep(wait)
        return interaction

    async def press_button(self, sender, post, label, channel=None):
        channel = channel or Channel(post.channel_id, post.channel_id.partition("/")[0])
        self.on_event(
            ButtonPress(sender, channel, post.buttons[label], interaction := FakeInteraction())
        )
        await asyncio.sleep(10)
        return interaction

    async def create_room(self, name="work", options="", sender=OWNER, channel=GENERAL):
        assert (
            "Created" in (await self.send_command(sender, channel, "new", f"{name} {options}")).text
        )
        self.platform.posts.clear()
        return Channel(f"G-{name}")

    async def run_acl_command(self, line):
        return (await self.send_command(OWNER, GENERAL, "acl", line)).text
