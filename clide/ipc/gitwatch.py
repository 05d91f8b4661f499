"""The methods of the git watcher, which runs in the `checkpoints` container."""

from typing import NamedTuple, TypedDict

from clide.ipc.protocol import Method, NoParams


class FindingParams(NamedTuple):
    id: str


class FindingReference(TypedDict):
    id: str
    path: str


class FindingDetails(FindingReference):
    what: str
    # The agent's text.
    text: str
    time: float


class FindingList(TypedDict):
    findings: list[FindingDetails]


LIST_FINDINGS = Method("findings", NoParams, FindingList)
SHOW_FINDING = Method("show", FindingParams, FindingDetails)
TRUST_FINDING = Method("trust", FindingParams, FindingReference)
FORGET_FINDING = Method("forget", FindingParams, FindingReference)
