"""slack-sdk against Slack's real host names, through the chat service's gateway port."""

import pytest

from clide.runtime import paths
from tests.lab.chat import FakeChatClient

_ECHO_FILE_SCRIPT = """
import asyncio
from clide.runtime import paths
from clide.lib.chat.config import LiveConfig
from clide.services.chat.connections import GatewayEventLoop
from clide.services.chat.platforms.slack import create_adapter

async def echo_file():
    slack = create_adapter(LiveConfig(paths.CHAT_CONFIG)().tokens["slack"])
    metadata = (await slack._api.call_method("files.info", file={key!r}))["file"]
    data = await slack._api.download_file(metadata["url_private_download"], metadata["size"])
    await slack.send_file({channel_id!r}, "echo.bin", data)

asyncio.Runner(loop_factory=GatewayEventLoop).run(echo_file())
"""


@pytest.mark.slow
def test_slack_downloads_and_uploads_file_through_gateway(lab, chat_box):
    chat = FakeChatClient(lab.directory / "slack.sock").wait_until_connected()
    data = bytes(range(256)) * 1024
    key = chat.call_method("store_file", name="in.bin", content=data.hex())
    code = _ECHO_FILE_SCRIPT.format(key=key, channel_id=chat.get_id("other"))
    echoed = chat_box.run(paths.PYTHON, "-I", "-c", code, user="clide-chat")
    assert echoed.succeeded, echoed.stderr
    assert chat.wait_for_post("echo.bin")["file"]["hex"] == data.hex()
    assert chat.get_violations() == []
