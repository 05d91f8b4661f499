"""The server's side of an RFC 6455 WebSocket, with no extension."""

import hashlib
import json
from base64 import b64encode
from itertools import cycle

_ACCEPT_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_FINAL_BIT, _TEXT, _CLOSE, _PING, _PONG = 0x80, 0x1, 0x8, 0x9, 0xA
_EXTENDED_LENGTH_BYTES = {126: 2, 127: 8}


class WebSocket:
    def __init__(self, handler):
        self._reader, self._writer = handler.rfile, handler.wfile
        digest = hashlib.sha1((handler.headers["Sec-WebSocket-Key"] + _ACCEPT_GUID).encode())
        self._writer.write(
            b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            b"Sec-WebSocket-Accept: " + b64encode(digest.digest()) + b"\r\n\r\n"
        )

    def read_messages(self):
        """Yield each message's text until the client closes."""
        message = b""
        while len(head := self._reader.read(2)) == 2:
            opcode, length = head[0] & 0xF, head[1] & 0x7F
            if length in _EXTENDED_LENGTH_BYTES:
                length = int.from_bytes(self._reader.read(_EXTENDED_LENGTH_BYTES[length]))
            mask = cycle(self._reader.read(4))
            payload = bytes(byte ^ next(mask) for byte in self._reader.read(length))
            if opcode == _CLOSE:
                self._send_frame(_CLOSE, payload)
                return
            if opcode == _PING:
                self._send_frame(_PONG, payload)
            elif opcode != _PONG:
                message += payload
                if head[0] & _FINAL_BIT:
                    yield message.decode()
                    message = b""

    def send_events(self, *events):
        for event in events:
            self._send_frame(_TEXT, json.dumps(event).encode())

    def _send_frame(self, opcode, payload):
        length = len(payload)
        if length < 126:
            encoded_length = bytes([length])
        else:
            encoded_length = (
                b"\x7e" + length.to_bytes(2) if length < 2**16 else b"\x7f" + length.to_bytes(8)
            )
        self._writer.write(bytes([_FINAL_BIT | opcode]) + encoded_length + payload)
