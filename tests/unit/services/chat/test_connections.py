import asyncio
import logging
from contextlib import nullcontext

import pytest

from clide.lib.chat.config import ChatConfig
from clide.services.chat import connections
from clide.services.chat.connections import LOGIN_BURST_COUNT, ConnectionManager, LoginRateLimiter
from clide.services.chat.log_redaction import list_secrets
from clide.services.chat.platform import LoginRejectedError
from clide.util.logs import LineFormatter
from tests.slow_cases import mark_slow_except

SECONDS_PER_DAY = 24 * 60 * 60
TOKENS = {"DISCORD_BOT_TOKEN": "12:secret"}


@pytest.mark.parametrize("uptime_seconds", mark_slow_except([30], [0, 1, 30, 99]))
@pytest.mark.parametrize("killed_while_waiting", [False, True])
def test_restart_loop_stays_under_discord_daily_login_limit(
    tmp_path, monkeypatch, uptime_seconds, killed_while_waiting
):
    monkeypatch.setattr("os.fsync", lambda _: None)
    now, login_count = 1e9, 0
    while now < 1e9 + SECONDS_PER_DAY:
        login_limiter = LoginRateLimiter(tmp_path / "logins.json", lambda: now)  # noqa: B023
        delay = login_limiter.reserve_login("discord", TOKENS)
        login_count += not (killed_while_waiting and delay > 60)
        now += (min(delay, 60) if killed_while_waiting else delay) + uptime_seconds
    assert LOGIN_BURST_COUNT < login_count < 1000


def test_new_token_or_corrupt_state_has_no_login_delay(tmp_path):
    login_limiter = LoginRateLimiter(tmp_path / "logins.json")
    assert [login_limiter.reserve_login("discord", TOKENS) for _ in range(LOGIN_BURST_COUNT + 2)][
        -1
    ] > 0
    assert "secret" not in (tmp_path / "logins.json").read_text()
    assert login_limiter.reserve_login("discord", {"DISCORD_BOT_TOKEN": "another"}) == 0
    (tmp_path / "logins.json").write_text("{")
    assert LoginRateLimiter(tmp_path / "logins.json").reserve_login("discord", TOKENS) == 0


class FakeAdapter:
    """Accepts only the token "good"."""

    closed: list

    def __init__(self, _, tokens):
        self.token, self.is_up = tokens["DISCORD_BOT_TOKEN"], False

    async def run(self, _):
        if self.token != "good":
            raise LoginRejectedError("The token is refused.")
        self.is_up = True
        await asyncio.Event().wait()

    async def aclose(self):
        self.closed.append(self.token)

    def get_connection_error(self):
        return None if self.is_up else "It is connecting."


def test_connection_error_tracks_token_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "CONNECT_GRACE_SECONDS", 0.05)

    monkeypatch.setattr(FakeAdapter, "closed", [], raising=False)

    async def poll_health():
        manager = ConnectionManager(
            lambda _: nullcontext(print), LoginRateLimiter(tmp_path / "logins"), FakeAdapter
        )
        for token in ("bad", "good", "bad", None):
            manager.apply_tokens({"discord": {"DISCORD_BOT_TOKEN": token}} if token else {})
            assert manager.get_connection_error() is None
            await asyncio.sleep(0.3)
            yield manager.get_connection_error()
        assert len(asyncio.all_tasks()) == 1

    async def collect_reports():
        return [report async for report in poll_health()]

    rejection = "Discord is not connected. The token is refused."
    assert asyncio.run(collect_reports()) == [rejection, None, rejection, None]
    assert FakeAdapter.closed == ["bad", "good", "bad"]


def test_formatter_redacts_tokens_and_indents_continuation_lines():
    formatter = LineFormatter("chat", lambda: list_secrets(ChatConfig({"discord": TOKENS})))
    record = logging.makeLogRecord({"msg": "GET /bot12:secret /bot12%3Asecret\nkeeper: \x1b[2J"})
    record.levelname = "ERROR"
    assert formatter.format(record) == "chat: error: GET /bot… /bot…\\nkeeper: \\x1b[2J"


def test_disconnection_is_reported_only_after_grace_period(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "RECONNECT_GRACE_SECONDS", 0.05)
    monkeypatch.setattr(FakeAdapter, "closed", [], raising=False)
    tokens = {"DISCORD_BOT_TOKEN": "good"}
    platform = FakeAdapter("discord", tokens)

    async def poll_health():
        login_limiter = LoginRateLimiter(tmp_path / "logins")
        manager = ConnectionManager(
            lambda _: nullcontext(print), login_limiter, lambda *_: platform
        )
        manager.apply_tokens({"discord": tokens})
        while not platform.is_up:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        observed = []
        for platform.is_up in (True, False, True, False, False):
            observed.append(bool(manager.get_connection_error()))
            await asyncio.sleep(0.06)
        return observed

    assert asyncio.run(poll_health()) == [False, False, False, False, True]
