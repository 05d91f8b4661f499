"""Request types, which validate both transports' input. MCP schemas show their class names."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from clide.lib.relay import limits
from clide.lib.relay.errors import RelayError
from clide.util.errors import escape_text

ShortString = Annotated[str, Meta(max_length=256)]
ChannelName = Annotated[
    str, Meta(description="Up to 128 letters, digits and ._:@-, as in app:review")
]


class RequestModel(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Envelope(RequestModel, kw_only=True):
    schema_version: Annotated[int, Meta(ge=1, le=1)] = 1
    type: Annotated[str, Meta(min_length=1, max_length=256)]
    content: Annotated[Any, Meta(description="Text, or any JSON")]
    thread_id: ShortString | UnsetType = UNSET
    reply_to: ShortString | UnsetType = UNSET
    correlation_id: ShortString | UnsetType = UNSET
    causation_id: ShortString | UnsetType = UNSET
    recipient: (
        Annotated[ShortString, Meta(description="A hint: every reader sees it")] | UnsetType
    ) = UNSET
    dedupe_key: ShortString | UnsetType = UNSET
    created_at: ShortString | UnsetType = UNSET
    artifacts: (
        Annotated[list[dict[str, Any]], Meta(description="References; never fetched")] | UnsetType
    ) = UNSET
    metadata: dict[str, Any] | UnsetType = UNSET
    extensions: dict[str, Any] | UnsetType = UNSET


class ChannelRequest(RequestModel, kw_only=True):
    channel: ChannelName


class SendRequest(ChannelRequest, kw_only=True):
    sender: Annotated[ShortString, Meta(description="A label; your token names the sender")] = ""
    content: str | UnsetType = UNSET
    message: Envelope | UnsetType = UNSET
    idempotency_key: ShortString = ""

    def build_payload(self) -> dict[str, object]:
        """Return the fields to store, after checking their size and depth."""
        if (self.content is UNSET) == (self.message is UNSET):
            raise RelayError(
                "invalid", "Pass exactly one of content (text) and message (an envelope)."
            )
        try:
            if isinstance(self.content, str):
                payload: dict[str, object] = {"content": self.content}
                encoded = self.content.encode()
            else:
                payload = {"message": msgspec.to_builtins(self.message)}
                encoded = json.dumps(
                    payload["message"], ensure_ascii=False, allow_nan=False, separators=(",", ":")
                ).encode()
                limits.validate_json_depth(encoded, limits.MAX_MESSAGE_DEPTH)
        except ValueError:
            raise RelayError(
                "invalid", "The message contains NaN, infinity or a lone surrogate. Remove it."
            ) from None
        if len(encoded) > limits.MAX_MESSAGE_BYTES:
            raise limits.build_too_large_error()
        return payload


class ReceiveRequest(ChannelRequest, kw_only=True):
    since_id: Annotated[ShortString, Meta(description="The last next_cursor; 0 is the start")] = ""
    consumer_id: ShortString = ""
    limit: Annotated[int, Meta(ge=1, le=limits.MAX_PAGE_MESSAGES)] = 20


class WaitRequest(ReceiveRequest, kw_only=True):
    timeout_seconds: Annotated[float, Meta(ge=0, le=limits.MAX_WAIT_SECONDS)] = 25


class AckRequest(ChannelRequest, kw_only=True):
    consumer_id: ShortString = ""
    message_id: ShortString


RequestT = TypeVar("RequestT", bound=RequestModel)


def parse_request(arguments: Mapping[str, Any], request_type: type[RequestT]) -> RequestT:
    """Drop nulls and coerce strings: models send null for omitted values, and numbers as text."""
    provided = {name: value for name, value in arguments.items() if value is not None}
    if isinstance(envelope := provided.get("message"), dict):
        provided["message"] = {k: v for k, v in envelope.items() if v is not None or k == "content"}
    try:
        return msgspec.convert(provided, request_type, strict=False)
    except msgspec.ValidationError as error:
        cause = escape_text(str(error)[:200])
        raise RelayError("invalid", f"{cause}. Fix that argument.") from None


def build_json_schema(request_type: type[RequestModel]) -> dict[str, Any]:
    """Return a schema without `$ref`, which some agents do not resolve."""
    _, components = msgspec.json.schema_components([request_type], ref_template="{name}")
    schema: dict[str, Any] = components[request_type.__name__]
    if request_type is SendRequest:
        schema["properties"]["message"] = components[Envelope.__name__]
    return schema
