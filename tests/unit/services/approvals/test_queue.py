import pytest

from clide.services.approvals import queue as limits
from clide.services.approvals.queue import ApprovalQueue
from clide.util.errors import (
    InvalidInputError,
    LimitExceededError,
    NotFoundError,
    PermissionDeniedError,
)


@pytest.mark.parametrize(
    "entry",
    [
        *["", "#", "*", "*.com", "0.0.0.0/0", "!a.test", "a.test,b.test", "a.test b.test"],
        *["@unknown", "!@rust", "@rust a.test", "@rust,@go"],
        *["a.test\x1b[2J", "$(id).test", "--for", "localhost", "a.test:53", "\ud800"],
        "GET:a.test/" + "x" * 200,
        "GET:a.test/" + "é" * 100,
    ],
)
def test_add_request_rejects_invalid_entry(entry):
    with pytest.raises(InvalidInputError) as exc_info:
        ApprovalQueue().add_request(entry, "why", 0)
    assert str(exc_info.value).isprintable()


def test_add_request_accepts_a_preset():
    assert ApprovalQueue().add_request("@Rust", "why", 0)[0]["entry"] == "@rust"


@pytest.mark.parametrize("reason", ["", " \n", "x" * 501])
def test_add_request_rejects_empty_or_long_reason(reason):
    with pytest.raises(InvalidInputError, match="--reason"):
        ApprovalQueue().add_request("a.test", reason, 0)


def test_homograph_url_is_normalized_to_its_punycode_host():
    request, _ = ApprovalQueue().add_request("https://\u0430pple.test/only/this/page", "why", 0)
    assert request["entry"] == "xn--pple-43d.test"


def test_repeated_request_returns_the_pending_request():
    queue = ApprovalQueue()
    first, _ = queue.add_request("a.test", "first", 0)
    assert queue.add_request("A.test.", "second", 1) == (first, False)
    queue.close_request(first["id"], "expired", 2)
    assert queue.add_request("a.test", "third", 3)[0]["id"] != first["id"]
    with pytest.raises(NotFoundError, match="No request"):
        queue.close_request(first["id"], "granted", 4)


def test_requests_are_bounded_and_rate_limited():
    queue = ApprovalQueue()
    requests = [
        queue.add_request(f"n{n}.test", "why", 0)[0] for n in range(limits.MAX_PENDING_COUNT)
    ]
    with pytest.raises(LimitExceededError, match="are waiting"):
        queue.add_request("more.test", "why", limits.WINDOW_SECONDS)
    queue.close_request(requests[0]["id"], "granted", 1)
    with pytest.raises(LimitExceededError, match="again in 9m"):
        queue.add_request("more.test", "why", 2)
    assert queue.add_request("more.test", "why", limits.WINDOW_SECONDS)[1]


def test_declined_entry_is_rejected_within_the_window():
    queue = ApprovalQueue()
    queue.close_request(queue.add_request("a.test", "why", 0)[0]["id"], "declined", 0)
    with pytest.raises(PermissionDeniedError, match="declined"):
        queue.add_request("a.test", "please", 1)
    assert queue.add_request("a.test", "later", limits.WINDOW_SECONDS)[1]


def test_queue_is_empty_only_without_requests_or_rate_limit_state():
    queue = ApprovalQueue()
    assert queue.is_empty(0)
    request, _ = queue.add_request("a.test", "why", 0)
    assert not queue.is_empty(2 * limits.WINDOW_SECONDS)
    queue.close_request(request["id"], "declined", 2 * limits.WINDOW_SECONDS)
    assert not queue.is_empty(3 * limits.WINDOW_SECONDS - 1)
    assert queue.is_empty(3 * limits.WINDOW_SECONDS)
    request, _ = queue.add_request("a.test", "why", 3 * limits.WINDOW_SECONDS)
    queue.close_request(request["id"], "granted", 3 * limits.WINDOW_SECONDS)
    assert not queue.is_empty(4 * limits.WINDOW_SECONDS - 1)
