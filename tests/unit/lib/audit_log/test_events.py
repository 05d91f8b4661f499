import pytest

from clide.lib.audit_log.events import add_parser_denial, format_event
from clide.policy.reasons import INVALID_REQUEST

FAILED = {"event": "web", "verdict": "failed", "name": "a.test", "port": 443}


def test_unparsable_request_is_a_denial_with_a_reason():
    event = add_parser_denial(FAILED | {"ending": "PR"})
    assert event == FAILED | {"verdict": "refused", "reason": INVALID_REQUEST}
    assert format_event(event) == f'web refused: "a.test" port 443: {INVALID_REQUEST}'


@pytest.mark.parametrize(
    ("termination_state", "extra_fields"), [("CR", {}), ("cR", {}), ("PR", {"fault": "Timeout"})]
)
def test_client_abort_is_not_a_denial(termination_state, extra_fields):
    assert (
        add_parser_denial(FAILED | extra_fields | {"ending": termination_state})
        == FAILED | extra_fields
    )


def test_halt_names_its_user():
    assert format_event({"event": "halt", "verdict": "made", "user": "ann"}) == 'halt by "ann"'
