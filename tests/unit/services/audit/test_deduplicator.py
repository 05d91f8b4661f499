from clide.lib.audit_log import log_file
from clide.lib.audit_log.events import encode_event
from clide.services.audit.deduplicator import BURST_BYTES, PERIOD_SECONDS, LogDeduplicator


def create_denial_event(name):
    return {"time": 0, "event": "lookup", "verdict": "refused", "name": name}


def test_flood_of_distinct_names_is_counted_and_hides_no_other_kind():
    deduplicator = LogDeduplicator(0)
    login = {"time": 0, "event": "login", "verdict": "refused"}
    written = deduplicator.filter_events(
        [*(create_denial_event(f"{n}.test") for n in range(100_000)), login], 1, 0
    )
    (summary,) = deduplicator.filter_events([], PERIOD_SECONDS, 0)
    assert written.pop() == login
    assert len(written) + summary["count"] == 100_000


def test_one_week_of_flooding_fits_in_the_rotated_files():
    kinds = [(e, v) for e in ("lookup", "connection", "web") for v in ("allowed", "refused")]
    deduplicator, hour = LogDeduplicator(0), []
    for now in range(0, 7200, PERIOD_SECONDS):
        flood = [
            create_denial_event(f"{now}.{n}" + "\x1b" * 200) | {"event": event, "verdict": verdict}
            for n in range(20)
            for event, verdict in kinds
        ]
        written = deduplicator.filter_events(flood, now, 0)
        hour += written if now >= 3600 else []
    week = sum(len(encode_event(event)) + 1 for event in hour) * 24 * 7 + 4 * BURST_BYTES
    assert 0 < week < log_file.MAX_FILE_BYTES * (log_file.ROTATED_FILE_COUNT - 1)


def test_event_that_is_sent_again_with_the_same_id_is_logged_once():
    first, second = ({"time": 1, "event": "grant", "id": event_id} for event_id in "ab")
    assert LogDeduplicator(0).filter_events([first, second, first | {"time": 2}], 0, 0) == [
        first,
        second,
    ]
