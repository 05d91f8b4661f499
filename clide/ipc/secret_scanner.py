"""The methods of the secret scanner, which runs in the `checkpoints` container.

A connection stays open between requests, since every model request makes a round trip.
"""

from typing import Literal, TypedDict

from clide.ipc.protocol import JsonObject, Method, NoParams


class ScannerStatus(TypedDict):
    state: Literal["on", "off", "incomplete", "unavailable"]
    files: list[str]


# The fields of a Snapshot, or none if it equals the last one sent on this connection.
GET_SNAPSHOT = Method("get_snapshot", NoParams, JsonObject)
GET_STATUS = Method("get_status", NoParams, ScannerStatus)
