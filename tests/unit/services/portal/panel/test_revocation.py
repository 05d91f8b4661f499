import pytest

from clide.policy.builder import build_policy
from clide.policy.syntax import parse_entry_list
from clide.services.portal.panel.revocation import describe_remaining_effect


@pytest.mark.parametrize(
    ("removed_entry", "remaining_entries", "expected"),
    [
        ("x.wild.test", "*.wild.test", "*.wild.test (CLIDE_ALLOWED_HOSTS) still allows"),
        ("10.8.0.5:22", "10.8.0.0/24", "10.8.0.0/24 (CLIDE_ALLOWED_HOSTS) still allows"),
        ("@rust", "@rust", "still on"),
        ("!a.test", "a.test !a.test", "!a.test (CLIDE_ALLOWED_HOSTS) still denies"),
    ],
)
def test_warning_names_entry_with_same_effect(removed_entry, remaining_entries, expected):
    assert expected in describe_remaining_effect(
        removed_entry, build_policy(parse_entry_list(remaining_entries), [], {})
    )


@pytest.mark.parametrize("removed_entry", ["b.test", "a.test:22", "@rust", "!a.test"])
def test_no_warning_when_removal_takes_effect(removed_entry):
    assert (
        describe_remaining_effect(removed_entry, build_policy(parse_entry_list("a.test"), [], {}))
        is None
    )
