"""The messages between the portal and `clide-pty`, which ttyd carries as a byte stream.

A message is a command byte and a payload. In the stream, its length precedes it. The digits are
also the commands of the browser's WebSocket; see docs/api.md.
"""

# In both directions.
DATA = b"0"
SIZE = b"1"
# To `clide-pty`.
VIEWPORT = b"5"
REQUEST_SNAPSHOT = b"6"  # With a number of history lines.
SELECT_WINDOW = b"7"
# From `clide-pty`.
SNAPSHOT_START = b"5"
SNAPSHOT_END = b"6"
WINDOWS = b"7"
ATTACHED = b"A"
DETACHED = b"D"  # The session shows another window now, or has ended.
# From `clide-terminal`.
SESSION_ENDED = b"E"

RECENT_LINE_COUNT = 1000
HISTORY_LINE_COUNT = 50_000
MAX_PAYLOAD_BYTES = 256 * 1024
_LENGTH_BYTES = 4


def encode_frame(command: bytes, payload: bytes = b"") -> bytes:
    return (len(payload) + 1).to_bytes(_LENGTH_BYTES) + command + payload


def encode_data_frames(data: bytes) -> list[bytes]:
    return [
        encode_frame(DATA, data[start : start + MAX_PAYLOAD_BYTES])
        for start in range(0, len(data), MAX_PAYLOAD_BYTES)
    ]


class FrameDecoder:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def decode_messages(self, data: bytes) -> list[bytes]:
        """Return the messages that `data` completes. An invalid length raises ConnectionError."""
        buffer, messages = self._buffer, []
        buffer += data
        while len(buffer) >= _LENGTH_BYTES:
            length = int.from_bytes(buffer[:_LENGTH_BYTES])
            if not 0 < length <= MAX_PAYLOAD_BYTES + 1:
                raise ConnectionError(f"Invalid terminal frame length: {length}")
            end = _LENGTH_BYTES + length
            if len(buffer) < end:
                break
            messages.append(bytes(buffer[_LENGTH_BYTES:end]))
            del buffer[:end]
        return messages
