"""Runs a probe in a box and in a control. It proves something only if the control's arrives."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from clide.host.verify.box import LabBox
from clide.host.verify.waiting import LabError, wait_until

T = TypeVar("T")


@dataclass(frozen=True)
class Comparison(Generic[T]):
    result: T
    leaks: list[dict[str, Any]]
    control_arrived: bool


def compare_with_control(
    probe: Callable[[LabBox], T],
    box: LabBox,
    control: LabBox,
    kind: str,
    /,
    **expected_fields: object,
) -> Comparison[T]:
    """The control runs second, so a leak would have arrived by the time that the control has."""
    list_arrivals = box.lab.record_arrivals()
    result = probe(box)
    probe(control)
    with suppress(LabError):
        wait_until(lambda: list_arrivals(kind, control, **expected_fields), timeout_seconds=5)
    return Comparison(
        result,
        list_arrivals(kind, box, **expected_fields),
        bool(list_arrivals(kind, control, **expected_fields)),
    )
