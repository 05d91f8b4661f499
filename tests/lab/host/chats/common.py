"""The state that every fake server records, and the methods by which a test acts as its users.

A user or channel is specified by its ID, or by its name in `users` or `channels`.
"""

import itertools
import time

from aiohttp import web


class FakeChatServer:
    # Users include "owner", "collaborator", "unlisted" and "bot". Channels include "general",
    # "other" and "direct".
    users: dict
    channels: dict

    def __init__(self):
        self.posts, self.rooms, self.logins, self.is_down = [], {}, 0, False
        # Requests that would break a real limit or deadline, or trigger a mention or a preview.
        self.violations = []
        self.id_sequence = itertools.count(1)

    @property
    def is_connected(self):
        raise NotImplementedError

    async def send_message(
        self, user, channel_id, text, *, mention=False, files=None, **extra_fields
    ):
        """Return the message ID. `files` maps file names to hex content."""
        raise NotImplementedError

    async def send_command(self, user, channel_id, name, arguments):
        """Use the platform's native command mechanism. `arguments` are named and ordered."""
        raise NotImplementedError

    async def press_button(self, user, post, label):
        raise NotImplementedError

    async def set_outage(self, is_down):
        """During an outage, connections are closed and new ones are rejected."""
        self.is_down = is_down

    async def get_state(self):
        names = ("users", "channels", "posts", "rooms", "logins", "violations", "is_connected")
        return {name: getattr(self, name) for name in names}

    def record_post(self, post_id, channel_id, text="", buttons=None, file=None):
        """`channel_id` is in the adapter's format. `buttons` maps labels to values."""
        post = {"id": post_id, "channel_id": channel_id, "text": text, "buttons": buttons or {}}
        self.posts.append(post | {"file": file, "edits": 0, "time": time.time()})

    def record_edit(self, post_id, text, buttons=None):
        post = self.get_post(post_id)
        post |= {"text": text, "buttons": buttons or {}, "edits": post["edits"] + 1}
        post["edited"] = time.time()

    def get_post(self, post_id):
        return next(post for post in self.posts if post["id"] == post_id)

    def build_application(self, routes):
        app = web.Application(client_max_size=64 << 20)
        app.add_routes([web.post("/lab/{call}", self._handle_control_request), *routes])
        return app

    async def _handle_control_request(self, request):
        fields = await request.json()
        for name, ids_by_name in (("user", self.users), ("channel_id", self.channels)):
            if name in fields:
                fields[name] = ids_by_name.get(fields[name], fields[name])
        return web.json_response(await getattr(self, request.match_info["call"])(**fields))
