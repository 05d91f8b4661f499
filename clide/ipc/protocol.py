"""The RPC protocol of the UNIX sockets. No I/O.

A request is one line of JSON:

    {"version": 2, "method": "undo", "params": {"id": 7}}

The response is any number of `{"progress": ...}` lines, then either `{"result": ...}` or
`{"error": {"code": ..., "message": ...}}`.

Params are NamedTuples and results are TypedDicts, so only a server that validates params imports
msgspec. That import would double the start time of `clide-control` and of the launcher. The
standard `json` module is used because file names can contain lone surrogates.
"""

import json
from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

from clide.util.errors import (
    ClideError,
    ConflictError,
    InvalidInputError,
    ServiceUnavailableError,
    TooLargeError,
    build_error,
    escape_text,
    quote_text,
)

# The Dockerfile repeats it in the label VERSION_LABEL. Increase both after an incompatible change
# to a message, or to the arguments of an executable that the host command runs.
VERSION = 2
VERSION_LABEL = "clide.protocol"

Arguments = ParamSpec("Arguments")
Params = TypeVar("Params")
Result = TypeVar("Result")
JsonObject = dict[str, Any]
ProgressCallback = Callable[[Any], None]


class NoResponseError(ServiceUnavailableError):
    """The connection failed, timed out or closed early. A server never sends this class."""


class NoParams(NamedTuple):
    pass


class Request(NamedTuple, Generic[Result]):
    method: str
    params: JsonObject


class Method(Generic[Arguments, Params, Result]):
    """Declares a method. Calling it with the fields of `params_type` builds a request."""

    def __init__(
        self, name: str, params_type: Callable[Arguments, Params], result_type: type[Result]
    ) -> None:
        self.name, self.result_type = name, result_type
        self.params_type: Any = params_type

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Request[Result]:
        return Request(self.name, self.params_type(*args, **kwargs)._asdict())

    def parse_params(self, fields: JsonObject) -> Params:
        """Raise InvalidInputError if a field is unknown, is missing or has the wrong type."""
        types, defaults = self.params_type.__annotations__, self.params_type._field_defaults
        for name in fields.keys() - types.keys():
            raise self._build_params_error(name, "is unknown")
        for name in types.keys() - fields.keys() - defaults.keys():
            raise self._build_params_error(name, "is missing")
        values = {name: self._convert_field(name, fields[name], types[name]) for name in fields}
        params: Params = self.params_type(**values)
        return params

    def _convert_field(self, name: str, value: object, field_type: Any) -> object:
        import msgspec

        try:
            return msgspec.convert(value, field_type)
        except (msgspec.ValidationError, ValueError) as error:
            cause = escape_text(str(error)[:200])
            raise self._build_params_error(name, f"is invalid ({cause})") from None

    def _build_params_error(self, name: str, cause: str) -> InvalidInputError:
        return InvalidInputError(f'The parameter {quote_text(name)} of "{self.name}" {cause}.')


class Handler(NamedTuple):
    """Built by `server.bind_handler` or `aio.bind_handler`."""

    method: Method[..., Any, Any]
    function: Callable[[Any, Any], Any]
    validates_params: bool = True


class Limits(NamedTuple):
    max_request_bytes: int = 4096
    # For receiving the request. A blocking server also applies it to each write.
    timeout_seconds: float | None = 5


class Response(NamedTuple):
    is_result: bool
    value: Any


def encode_request(request: Request[Any]) -> bytes:
    return _encode_line({"version": VERSION, "method": request.method, "params": request.params})


def encode_progress(progress: object) -> bytes:
    return _encode_line({"progress": progress})


def encode_result(result: object) -> bytes:
    return _encode_line({"result": result})


def encode_error(error: ClideError) -> bytes:
    return _encode_line({"error": {"code": error.code, "message": str(error)}})


def decode_request(line: bytes) -> Request[Any]:
    match _decode_line(line):
        case {"version": int(version)} if version != VERSION:
            raise build_version_error(version, VERSION)
        case {"version": int(), "method": str(method), "params": dict(params)}:
            return Request(method, params)
    raise InvalidInputError("Expected a request: a line of JSON with version, method and params.")


def decode_response(line: bytes) -> Response:
    """Raise the error that `line` holds, or ConnectionResetError if it is not a whole response."""
    match _decode_line(line):
        case {"result": result}:
            return Response(is_result=True, value=result)
        case {"progress": progress}:
            return Response(is_result=False, value=progress)
        case {"error": {"code": str(code), "message": str(message)}}:
            raise build_error(code, escape_text(message))
    raise ConnectionResetError("the connection ended without a result")


def route_request(request: Request[Any], handlers: Iterable[Handler]) -> tuple[Handler, Any]:
    """Return the handler of `request`, and the params to call it with."""
    for handler in handlers:
        if handler.method.name == request.method:
            if handler.validates_params:
                return handler, handler.method.parse_params(request.params)
            return handler, handler.method.params_type(**request.params)
    raise InvalidInputError(f"This socket has no method {quote_text(request.method)}.")


def build_version_error(client_version: int, box_version: int) -> ConflictError:
    if client_version > box_version:
        return ConflictError(
            "The box is older than this clide. Run `clide up` to update and restart it."
        )
    return ConflictError("This clide is older than the box. Update clide, then run `clide up`.")


def build_size_error(limits: Limits) -> TooLargeError:
    return TooLargeError(f"The request is longer than {limits.max_request_bytes:,} bytes.")


def report_unexpected_exception(error: Exception, log_command: str) -> ClideError:
    """Log `error` with its traceback, and return the error for the client."""
    import logging

    logging.getLogger(__name__).error("A request handler failed.", exc_info=error)
    return ClideError(f"The service failed to handle the request. `{log_command}` shows why.")


def _encode_line(message: JsonObject) -> bytes:
    return json.dumps(message).encode() + b"\n"


def _decode_line(line: bytes) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
