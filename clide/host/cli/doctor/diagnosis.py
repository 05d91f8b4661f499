from typing import Literal, NamedTuple


class Diagnosis(NamedTuple):
    """Unless `state` is "ok", `detail` gives the cause and the fix."""

    check: str
    state: Literal["ok", "warn", "FAIL"]
    detail: str
