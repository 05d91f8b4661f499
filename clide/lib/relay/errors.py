"""The relay's error type, shared by all transports."""

from typing import Literal

from clide.util.errors import ClideError

ErrorCode = Literal[
    "invalid", "unauthorized", "forbidden", "not_found", "timeout", "conflict",
    "too_large", "not_json", "limit", "full", "busy", "unavailable",
]  # fmt: skip


class RelayError(ClideError):
    def __init__(self, code: ErrorCode, message: str, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.code, self.retry_after = code, retry_after

    def to_dict(self) -> dict[str, object]:
        retry = {"retry_after": self.retry_after} if self.retry_after else {}
        return {"error": str(self), "code": self.code, "retryable": bool(retry), **retry}
