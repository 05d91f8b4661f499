"""The routes for file uploads."""

from pathlib import Path

import msgspec
from starlette.requests import Request

from clide.services.portal.api import Operation, get_content_length
from clide.services.portal.terminals.upload_store import MAX_FILE_BYTES, UploadStore, publish_file
from clide.util.sizes import MIB


class UploadResult(msgspec.Struct):
    path: str


class UploadApi:
    def __init__(self, directory: Path) -> None:
        self._store = UploadStore(directory)
        self._store.delete_temp_files()

    def get_operations(self) -> list[Operation]:
        return [
            Operation("POST", "/api/uploads/{name}", self._upload_file, takes_bytes=True),
            Operation("DELETE", "/api/uploads", self._delete_uploads),
        ]

    async def _upload_file(self, request: Request, name: str) -> UploadResult:
        """Store a file of up to 100 MiB where the agent can read it, and return its path."""
        too_large_message = (
            f"The file is over {MAX_FILE_BYTES // MIB} MiB. Copy it into the project instead."
        )
        size = get_content_length(request, MAX_FILE_BYTES, too_large_message)
        with self._store.reserve_temp_path(size) as temp_path:
            with temp_path.open("xb") as file:
                async for chunk in request.stream():
                    file.write(chunk)
            return UploadResult(str(publish_file(temp_path, name)))

    async def _delete_uploads(self) -> None:
        """Delete all users' uploaded files."""
        self._store.delete_stored_files()
