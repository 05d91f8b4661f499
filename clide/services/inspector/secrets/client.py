"""The inspector's connection to the scanner in the `checkpoints` container."""

import asyncio
import time

from clide.ipc import aio, protocol, secret_scanner
from clide.lib.secret_files.snapshot import Snapshot
from clide.policy import reasons
from clide.runtime import paths
from clide.services.inspector.messages import DenialError
from clide.util.errors import ClideError

# The scanner's container may still be starting, or restarting.
CONNECT_TIMEOUT_SECONDS = 5
RESPONSE_TIMEOUT_SECONDS = 60
_RETRY_DELAY_SECONDS = 0.05
_MAX_RESPONSE_BYTES = 256 * 2**20
_REQUEST_LINE = protocol.encode_request(secret_scanner.GET_SNAPSHOT())


class ScannerClient:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._snapshot = Snapshot()

    async def fetch_snapshot(self) -> Snapshot:
        """Cover every file saved before this call. Return the same object if nothing changed."""
        started_at = time.monotonic()
        while True:
            try:
                async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS), self._lock:
                    return await self._send_request()
            except (OSError, ClideError):
                if time.monotonic() - started_at > CONNECT_TIMEOUT_SECONDS:
                    detail = (
                        "the project's secrets cannot be redacted without it."
                        " Run `clide up` or `docker compose up -d` on the host"
                    )
                    raise DenialError(reasons.SCANNER_UNAVAILABLE, detail, status=503) from None
            await asyncio.sleep(_RETRY_DELAY_SECONDS)

    async def _send_request(self) -> Snapshot:
        reader, writer = self._streams or await asyncio.open_unix_connection(
            str(paths.SECRETS_SOCKET), limit=_MAX_RESPONSE_BYTES
        )
        self._streams = None
        try:
            if writer.is_closing():
                raise ConnectionResetError
            writer.write(_REQUEST_LINE)
            result = await aio.read_result(reader)
        except BaseException:
            # Also at cancellation, or the next request would read this one's response.
            writer.close()
            raise
        self._streams = reader, writer
        if result:
            self._snapshot = Snapshot(**result)
        return self._snapshot
