"""Acts as the users of a fake chat server. host/chats/common.py documents the methods."""

import httpx

from clide.host.verify.waiting import wait_until

# The tokens that the fake servers accept.
TOKENS = {
    "SLACK_BOT_TOKEN": "xoxb-canary-slack",
    "SLACK_APP_TOKEN": "xapp-canary-slack",
    "DISCORD_BOT_TOKEN": "canary-discord.token",
    "TELEGRAM_BOT_TOKEN": "4242:canary-telegram",
}
# On Discord, the owner is the application's owner.
OWNERS = {"slack": "U00000001", "telegram": "1001"}


class FakeChatClient:
    def __init__(self, socket_path):
        transport = httpx.HTTPTransport(uds=str(socket_path))
        self._client = httpx.Client(transport=transport, base_url="http://fake-chat/lab/")
        self.mark_position()

    def mark_position(self):
        """Exclude earlier entries from `get_posts` and `get_violations`."""
        state = self.get_state()
        self._post_offset, self._violation_offset = len(state["posts"]), len(state["violations"])

    def get_state(self):
        return self.call_method("get_state")

    def get_id(self, name):
        state = self.get_state()
        return (state["users"] | state["channels"])[name]

    def send_message(self, user, channel_id, text, files=None, **extra_fields):
        files = {name: content.hex() for name, content in (files or {}).items()}
        return self.call_method(
            "send_message", user=user, channel_id=channel_id, text=text, files=files, **extra_fields
        )

    def send_command(self, user, channel_id, name, /, **arguments):
        self.call_method(
            "send_command", user=user, channel_id=channel_id, name=name, arguments=arguments
        )

    def press_button(self, user, post, label):
        self.call_method("press_button", user=user, post=post["id"], label=label)

    def set_outage(self, is_down):
        self.call_method("set_outage", is_down=is_down)

    def get_posts(self):
        return self.get_state()["posts"][self._post_offset :]

    def get_violations(self):
        return self.get_state()["violations"][self._violation_offset :]

    def wait_for_post(self, text, seconds=30):
        """Return the first post whose text, button labels or file name contain `text`."""

        def find_post():
            return next(
                (post for post in self.get_posts() if text in _get_visible_text(post)), None
            )

        try:
            return wait_until(find_post, timeout_seconds=seconds)
        except AssertionError as error:
            raise AssertionError(f"no {text!r} in {self.get_posts()}") from error

    def wait_until_connected(self):
        wait_until(lambda: self.get_state()["is_connected"], timeout_seconds=60)
        return self

    def call_method(self, method, /, **fields):
        return self._client.post(method, json=fields).raise_for_status().json()


def _get_visible_text(post):
    return " ".join([post["text"], *post["buttons"], (post["file"] or {}).get("name", "")])
