"""Reassembles a client's WebSocket messages, so that each is evaluated whole."""

import asyncio
from collections.abc import Awaitable, Callable

from websockets.exceptions import PayloadTooBig
from websockets.frames import Close, CloseCode, Frame, Opcode
from websockets.protocol import Protocol, Side

from clide.policy import reasons
from clide.services.inspector.bodies import MAX_BODY_BYTES, create_size_error
from clide.services.inspector.budget import MemoryBudget
from clide.services.inspector.http1 import READ_BYTES
from clide.services.inspector.messages import DenialError

_CONTROL_OPCODES = (Opcode.PING, Opcode.PONG, Opcode.CLOSE)


async def forward_messages(
    client: asyncio.StreamReader,
    upstream: asyncio.StreamWriter,
    evaluate_message: Callable[[bytes], Awaitable[bytes]],
    budget: MemoryBudget,
) -> None:
    """Run until the client disconnects. `evaluate_message` returns the payload to forward."""
    protocol = Protocol(Side.SERVER, max_size=MAX_BODY_BYTES)
    payload, opcode = bytearray(), Opcode.TEXT
    while True:
        with budget.open_reservation() as reserve:
            has_forwarded = False
            while payload or not has_forwarded:
                if not (data := await client.read(READ_BYTES)):
                    return
                reserve(len(data))
                for frame in _parse_frames(protocol, data):
                    if frame.opcode not in _CONTROL_OPCODES:
                        opcode = opcode if frame.opcode is Opcode.CONT else frame.opcode
                        payload += frame.data
                        if not frame.fin:
                            continue
                        frame.opcode, frame.data, payload = opcode, bytes(payload), bytearray()
                        frame.data = await evaluate_message(frame.data)
                    upstream.write(frame.serialize(mask=True))
                    frame.data = b""  # `protocol` keeps its last frame after the reservation ends.
                    await upstream.drain()
                    has_forwarded = True


def serialize_denial(error_json: bytes) -> bytes:
    close = Close(CloseCode.POLICY_VIOLATION, "clide refused a message")
    frames = (Frame(Opcode.TEXT, error_json), Frame(Opcode.CLOSE, close.serialize()))
    return b"".join(frame.serialize(mask=False) for frame in frames)


def _parse_frames(protocol: Protocol, data: bytes) -> list[Frame]:
    protocol.receive_data(data)
    protocol.data_to_send()  # The origin replies to pings and closes, so drop these replies.
    if isinstance(protocol.parser_exc, PayloadTooBig):
        raise create_size_error()
    if protocol.parser_exc:
        detail = "send masked RFC 6455 frames with no extension"
        raise DenialError(reasons.BODY_MALFORMED, detail, status=400)
    return [event for event in protocol.events_received() if isinstance(event, Frame)]
