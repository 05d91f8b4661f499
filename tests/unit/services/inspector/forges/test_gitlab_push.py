"""The push options of a push to GitLab."""

from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clide.policy import reasons
from clide.services.inspector.forges.push_options import MAX_REF_COUNT, parse_push_options
from clide.services.inspector.messages import DenialError
from tests.lab.forge_handlers import FakeGateway, create_request

COMMAND = f"{'0' * 40} {'1' * 40} refs/heads/topic"
OPTIONS_COMMAND = f"{COMMAND}\0 report-status side-band-64k push-options"
TARGET_OPTION = "merge_request.target_project=theirs/app"


def create_section(*lines, terminator="0000"):
    return ("".join(f"{len(line) + 4:04x}{line}" for line in lines) + terminator).encode()


def create_body(*options):
    return create_section(OPTIONS_COMMAND) + create_section(*options) + b"PACK\0"


def send_push(body, project="me/app", allowlist=""):
    """Return the lookups of a push that is allowed."""
    gateway = FakeGateway(allowlist)
    headers = {"authorization": "Basic " + b64encode(b"oauth2:token").decode()}
    request = create_request(f"gitlab.test/{project}.git/git-receive-pack", body, headers=headers)
    assert gateway.inspect("gitlab_push", request) is None
    return gateway.subrequests


def get_denial(*arguments):
    with pytest.raises(DenialError) as raised:
        send_push(*arguments)
    return raised.value


@pytest.mark.parametrize(
    "body",
    [b"0000", create_section(COMMAND) + b"PACK", create_body("ci.skip", "ci.variable=A=mr.b c")],
)
def test_push_with_no_merge_request_option_needs_no_lookup(body):
    assert send_push(body) == []


@pytest.mark.parametrize(
    "body",
    [
        create_body("merge_request.create", TARGET_OPTION),
        create_body("mr.target_project=me/app", "mr.target_project= theirs/app \n"),
        create_section(COMMAND, OPTIONS_COMMAND, terminator="0001") + create_section(TARGET_OPTION),
    ],
)
def test_target_project_must_be_writable(body):
    denial = get_denial(body)
    assert denial.field == "merge_request.target_project"
    assert denial.required_entry == "repo:gitlab.test/theirs/app"
    (lookup,) = send_push(body, allowlist=denial.required_entry)
    assert lookup.headers["authorization"] == "Bearer token"


@pytest.mark.parametrize("option", ["mr.create", "mr.target_project=upstream/app"])
def test_parent_of_a_recorded_fork_is_a_target_unless_denied(option):
    assert send_push(create_body(option))
    denial = get_denial(create_body(option), "me/app", "!repo:gitlab.test/upstream/app")
    assert denial.required_entry == "repo:gitlab.test/upstream/app"


def test_default_target_is_checked_for_a_fork_that_is_no_remote():
    assert send_push(create_body("mr.create"), "ours/app")
    denial = get_denial(create_body("mr.create"), "me/lib", "repo:gitlab.test/me/lib")
    assert denial.required_entry == "repo:gitlab.test/upstream/lib"


def test_quick_action_in_a_description_is_denied():
    assert get_denial(create_body(r"mr.description=Text\n/rebase")).field == "/rebase"


@pytest.mark.parametrize(
    "body",
    [
        create_body(f".{TARGET_OPTION}"),
        create_body("mr. target_project=theirs/app"),
        create_body("mr.target_project=theirs/app\0"),
        create_section(OPTIONS_COMMAND) + create_section("ci.skip", terminator=""),
        create_section(COMMAND)[:-10],
        create_section(*[""] * MAX_REF_COUNT),
        b"+000",
    ],
    ids=["dot", "space", "NUL", "cut options", "cut command", "too many refs", "length"],
)
def test_ambiguous_or_truncated_push_is_rejected(body):
    assert get_denial(body).reason == reasons.BODY_MALFORMED


@given(st.lists(st.from_regex(r"[ -~]*", fullmatch=True), max_size=5), st.integers(0, 200))
def test_truncation_never_hides_an_option(options, length):
    body = create_body(*options)
    assert parse_push_options(body) == options
    try:
        assert parse_push_options(body[:length]) == options
    except DenialError:
        assert length < len(body) - len(b"PACK\0")
