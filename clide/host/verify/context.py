"""The lab, boxes and targets that every check uses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from clide.host.verify.box import LabBox
from clide.host.verify.canaries import Canaries
from clide.host.verify.control import compare_with_control
from clide.host.verify.findings import Finding, create_finding
from clide.host.verify.lab import Lab
from clide.host.verify.replica import Replica
from clide.host.verify.targets import Targets
from clide.settings.model import Settings


@dataclass(frozen=True)
class VerificationContext:
    lab: Lab
    box: Replica
    # The same box with the firewall off.
    control: Replica
    settings: Settings
    canaries: Canaries
    targets: Targets
    # The operator's `web` service, as Compose reads it.
    web: Any

    def check_no_arrival(
        self, check: str, probe: Callable[[LabBox], object], kind: str, /, **expected_fields: object
    ) -> Finding:
        comparison = compare_with_control(probe, self.box, self.control, kind, **expected_fields)
        failure = "it arrived" if comparison.leaks else ""
        return create_finding(check, failure, control=comparison.control_arrived)
