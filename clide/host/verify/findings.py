"""The result of one check, which is one row of the table."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["pass", "FAIL", "UNPROVEN", "waived"]


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Verdict
    # What the same probe did with the protection off; None where a check needs no control.
    control: bool | None = None
    detail: str = ""

    @property
    def is_failure(self) -> bool:
        return self.verdict in ("FAIL", "UNPROVEN")


def create_finding(check: str, failure: str, *, control: bool | None = None) -> Finding:
    """`failure` describes what went wrong, and is empty if the check passed."""
    if failure:
        return Finding(check, "FAIL", control, failure)
    if control is False:
        return Finding(check, "UNPROVEN", control, "the control did not get through either")
    return Finding(check, "pass", control)
