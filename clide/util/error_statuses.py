"""The HTTP status and the exit code of each error code."""

from clide.util.errors import ClideError

# One exit code serves every error, because 2, 3 and 75 each report a result of a command.
EXIT_FAILURE = 1
# For commands that return another program's exit code, as `docker run` does.
EXIT_WRAPPER_FAILURE = 125

# Only the portal uses length_required, and only the relay uses not_json and busy.
HTTP_STATUSES = {
    "invalid": 400,
    "invalid_settings": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "timeout": 408,
    "conflict": 409,
    "canceled": 409,
    "length_required": 411,
    "too_large": 413,
    "not_json": 415,
    "limit": 429,
    "failed": 500,
    "storage": 500,
    "prerequisite": 501,
    "unavailable": 503,
    "busy": 503,
    "deadline_exceeded": 504,
    "full": 507,
}


def get_http_status(error: ClideError) -> int:
    return HTTP_STATUSES[error.code]


def get_error_code(http_status: int) -> str:
    """Return the most general code that has `http_status`."""
    return next(code for code, status in HTTP_STATUSES.items() if status == http_status)
