"""The exceptions that users see, their stable codes, and the escaping of untrusted text in them."""


class ClideError(Exception):
    """An expected failure. Its message is one line with the location, the cause and the fix.

    Raise a subclass where one fits. `code` identifies the class across sockets and in HTTP bodies.
    """

    code = "failed"


class InvalidInputError(ClideError):
    """An argument, request or input file is malformed or not supported."""

    code = "invalid"


class InvalidSettingsError(ClideError):
    """A setting is malformed, is missing, or disables what was requested."""

    code = "invalid_settings"


class AuthenticationError(ClideError):
    """The caller has no valid login or token."""

    code = "unauthorized"


class PermissionDeniedError(ClideError):
    """The caller's role or a policy forbids the operation."""

    code = "forbidden"


class NotFoundError(ClideError):
    """The named object does not exist."""

    code = "not_found"


class ConflictError(ClideError):
    """The request is valid, but the current state does not permit it."""

    code = "conflict"


class CanceledError(ClideError):
    """The user declined a confirmation or stopped the operation."""

    code = "canceled"


class TooLargeError(ClideError):
    """One request, file or field exceeds its maximum size."""

    code = "too_large"


class LimitExceededError(ClideError):
    """A count or rate has reached its maximum."""

    code = "limit"


class ServiceUnavailableError(ClideError):
    """A service is stopped or unreachable, or did not respond."""

    code = "unavailable"


class OperationTimeoutError(ClideError):
    """An operation started, but did not finish before its deadline."""

    code = "deadline_exceeded"


class RequestTimeoutError(ClideError):
    """The client stalled while it sent its request."""

    code = "timeout"


class PrerequisiteError(ClideError):
    """The host, kernel or container engine lacks something that clide requires."""

    code = "prerequisite"


class StorageError(ClideError):
    """Stored data is corrupt, or cannot be read or written."""

    code = "storage"


class StorageFullError(StorageError):
    """A disk or a storage quota is full."""

    code = "full"


_ERROR_CLASSES: list[type[ClideError]] = [*ClideError.__subclasses__(), StorageFullError]
_CLASSES_BY_CODE = {error_class.code: error_class for error_class in _ERROR_CLASSES}


def build_error(code: str, message: str) -> ClideError:
    """Rebuild an error that crossed a process boundary. An unknown `code` gives the base class."""
    return _CLASSES_BY_CODE.get(code, ClideError)(message)


def escape_text(text: str) -> str:
    """Replace each non-printable character, line breaks included, by its escape sequence."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quote_text(text: str, max_length: int = 80) -> str:
    """Return untrusted `text` escaped, truncated to `max_length` and in double quotes."""
    escaped = escape_text(text[:max_length])
    return f'"{escaped}…"' if len(text) > max_length else f'"{escaped}"'
