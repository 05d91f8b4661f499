"""Writes the bridge's audit log events."""

from clide.lib.audit_log.audit_logger import AuditLogger
from clide.services.chat.bridge.concurrency import get_loop_time
from clide.services.chat.platform import Event, Sender

DENIAL_WINDOW_SECONDS = 10 * 60
MAX_DENIALS_PER_WINDOW = 50


class ChatAuditLogger:
    def __init__(self, platform: str, recorder: AuditLogger) -> None:
        self._platform, self._recorder = platform, recorder
        self._denial_times: dict[tuple[str, str], float] = {}

    def format_user(self, sender: Sender) -> str:
        return f"{self._platform}:{sender.webhook_id or sender.id}"

    def record_event(self, event: str, verdict: str, sender: Sender, **fields: str | int) -> None:
        self._recorder.record_event(event, verdict, user=self.format_user(sender), **fields)

    def record_denial(self, event: Event, reason: str) -> None:
        """Anyone can trigger a denial, so these events are deduplicated and capped per window."""
        current_time, key = get_loop_time(), (self.format_user(event.sender), reason)
        self._denial_times = {
            denial: denial_time
            for denial, denial_time in self._denial_times.items()
            if current_time - denial_time < DENIAL_WINDOW_SECONDS
        }
        if key not in self._denial_times and len(self._denial_times) < MAX_DENIALS_PER_WINDOW:
            self._denial_times[key] = current_time
            self.record_event(
                "chat", "refused", event.sender, place=event.channel.id, reason=reason
            )
