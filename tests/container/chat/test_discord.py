"""discord.py against Discord's real host names, through the chat service's gateway port."""

import pytest

from clide.host.verify.waiting import wait_until
from clide.runtime import paths
from tests.lab.chat import FakeChatClient

_DOWNLOAD_SCRIPT = """
import asyncio
from clide.services.chat.connections import GatewayEventLoop
from clide.services.chat.platforms.discord.events import download_attachment

print(asyncio.Runner(loop_factory=GatewayEventLoop).run(download_attachment({url!r}, 5)).decode())
"""


@pytest.mark.slow
def test_discord_connects_and_resumes_on_another_host_with_no_new_login(lab, chat_box):
    chat = FakeChatClient(lab.directory / "discord.sock").wait_until_connected()
    before = chat.get_state()
    chat.call_method("request_reconnect")
    wait_until(lambda: chat.get_state()["is_connected"])
    after = chat.get_state()
    assert after["resumed_at"] == [*before["resumed_at"], "gateway-us-east1-b.discord.gg"]
    assert (after["logins"], chat.get_violations()) == (before["logins"], [])
    assert "voice" not in chat_box.run_compose("logs").stdout


@pytest.mark.slow
def test_attachment_comes_from_discords_cdn(lab, chat_box):
    chat = FakeChatClient(lab.directory / "discord.sock").wait_until_connected()
    url = chat.call_method("store_file", content=b"hello".hex())
    assert url.startswith("https://cdn.discordapp.com/")
    fetched = chat_box.run(
        paths.PYTHON, "-I", "-c", _DOWNLOAD_SCRIPT.format(url=url), user="clide-chat"
    )
    assert fetched.stdout == "hello\n", fetched.stderr
