import pytest

from clide.lib.audit_log import summary
from clide.lib.audit_log.redaction import redact_event
from clide.lib.audit_log.summary import Summary
from clide.services.audit.lookups import LookupTracker, parse_search_domains


def create_lookup_event(name, time=0, verdict="refused", **fields):
    event = {"time": time, "event": "lookup", "verdict": verdict, "name": name}
    return event | {"type": "A", "reason": "not listed"} | fields


def count_denials(events):
    denial_summary = Summary()
    for event in events:
        denial_summary.add_event(event)
    return {row.target.host: row.count for row in denial_summary.rows}


def count_without_variants(events):
    lookups = LookupTracker(
        parse_search_domains("nameserver 127.0.0.11\nsearch Corp.test. .\n"), {}
    )
    return count_denials(lookups.remove_search_variants(lookups.annotate_events(events), time=60))


def test_both_record_types_and_the_search_domains_are_one_attempt():
    attempt = [
        create_lookup_event(n, type=t)
        for n in ("a.test", "a.test.corp.test")
        for t in ("A", "AAAA")
    ]
    assert count_without_variants(attempt * 3) == {"a.test": 3}


def test_search_variant_of_a_listed_name_is_not_counted_even_if_it_comes_first():
    assert (
        count_without_variants(
            [create_lookup_event("db.corp.test"), create_lookup_event("db", 0.1, "allowed")]
        )
        == {}
    )


def test_name_in_search_domain_counts_when_queried_directly():
    events = [
        create_lookup_event("wiki.corp.test"),
        create_lookup_event("wiki.corp.test.corp.test"),
    ]
    assert count_without_variants(events) == {"wiki.corp.test": 1}


def test_denied_connection_gets_the_name_that_last_resolved_to_its_address():
    denial = {"time": 0, "event": "connection", "verdict": "refused", "address": "198.18.0.5"}
    answers = [
        create_lookup_event(name, 0, "allowed", address="198.18.0.5") for name in ("old.test", "db")
    ]
    assert LookupTracker([], {}).annotate_events([*answers, denial]) == [denial | {"name": "db"}]
    assert LookupTracker([], {"198.18.0.5": "host"}).annotate_events([denial]) == [
        denial | {"name": "host"}
    ]


@pytest.mark.parametrize("pattern", ["{}.flood.test", "www.flood{}.test"])
def test_flood_hides_neither_an_earlier_denial_nor_a_later_one(pattern):
    flood = [create_lookup_event(pattern.format(n), n / 10) for n in range(36_000)]
    denial_counts = count_denials(
        [create_lookup_event("before.test"), *flood, create_lookup_event("after.test", 3600)]
    )
    assert {"before.test", "after.test"} <= set(denial_counts)
    assert len(denial_counts) <= summary.MAX_RETAINED_ROW_COUNT + summary.MAX_TRANSIENT_ROW_COUNT


def test_flood_on_one_domain_does_not_evict_another_domain():
    flood = [create_lookup_event(f"{n}.flood.test", n / 100) for n in range(5000)]
    assert "midst.test" in count_denials(
        [*flood[:2500], create_lookup_event("midst.test", 25), *flood[2500:]]
    )


def test_summary_is_bounded_and_counts_evictions():
    denial_summary = Summary()
    for n in range(3000):
        denial_summary.add_event(create_lookup_event(f"host.site{n}.test", n * 600))
    assert len(denial_summary.rows) == summary.MAX_RETAINED_ROW_COUNT
    assert denial_summary.evicted_count == 3000 - summary.MAX_RETAINED_ROW_COUNT


def test_allowed_traffic_logins_and_redirects_are_not_counted():
    web = {"time": 0, "event": "web", "name": "a.test", "port": 80}
    events = [
        web | {"verdict": "allowed"},
        web | {"verdict": "refused", "reason": "this host takes only HTTPS"},
        {"time": 0, "event": "login", "verdict": "refused"},
        {"time": 0, "event": "lost"},
    ]
    assert count_denials(events) == {}


def test_missing_key_row_is_removed_after_an_allowed_write():
    web = {"time": 0, "event": "web", "name": "a.test", "port": 443, "method": "POST"}
    denial = web | {"verdict": "refused", "reason": "no key is set"}
    assert count_denials([denial, web | {"verdict": "allowed", "method": "GET"}]) == {"a.test": 1}
    assert count_denials([denial, web | {"verdict": "allowed"}]) == {}


def test_counts_persist_across_a_restart(tmp_path):
    path = tmp_path / "summary.json"
    for _ in range(2):
        summary.SummaryFile(path).add_events([create_lookup_event("a.test")], now=0)
    assert [row.count for row in summary.load_summary(path).rows] == [2]


@pytest.mark.parametrize("text", ["", '{"version": 1', "[]", '{"version": 2}', '{"version": 1}'])
def test_unreadable_summary_is_reset(tmp_path, text):
    (tmp_path / "summary.json").write_text(text)
    assert summary.load_summary(tmp_path / "summary.json").rows == []


@pytest.mark.parametrize(
    ("field", "original", "expected"),
    [
        ("name", "a.test?key=hush", "a.test…"),
        ("name", "me:hush@a.test", "…a.test"),
        ("name", "a.test/hush", "a.test…"),
        ("path", "/a;jsessionid=hush/b", "/a…"),
        ("path", "/a%3fkey=hush", "/a…"),
        ("path", "/a&key=hush", "/a…"),
        ("path", "/fetch/https://me:hush@a.test/", "/fetch/https://…a.test/"),
        ("path", f"/keys/ghp_{'h' * 36}/x", "/keys/…/x"),
        ("path", f"/bot123:{'h' * 35}/getMe", "/…/getMe"),
        ("path", "/@scope%2fname/-/task-runner-for-the-web-1.0.0.tgz", None),
    ],
)
def test_secret_in_a_name_or_path_is_redacted(field, original, expected):
    assert redact_event({field: original}) == {field: expected or original}
