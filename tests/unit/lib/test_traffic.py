from clide.lib import traffic
from clide.lib.traffic import TrafficHistory
from clide.util.config_json import decode_fields, encode_config

NOW = 1_800_000_000


def get_totals_by_host(ledger, time=NOW):
    series = TrafficHistory(**decode_fields(encode_config(ledger))).get_series_by_host(
        traffic.get_window_start(time)
    )
    return {host: traffic.sum_counts(steps) for host, steps in series.items()}


def test_each_byte_counts_once_over_samples_and_workers():
    ledger = TrafficHistory()
    ledger.add_totals("1", {"a.test": [1, 10, 100]}, NOW - 120)
    ledger.add_totals("1", {"a.test": [1, 10, 300]}, NOW)
    ledger.add_totals("1", {"a.test": [1, 10, 300]}, NOW)
    ledger.add_totals("2", {"a.test": [1, 5, 50]}, NOW)
    assert get_totals_by_host(ledger) == {"a.test": [2, 15, 350]}
    steps = ledger.get_series_by_host(traffic.get_window_start(NOW))["a.test"]
    assert [counts[2] for counts in steps[-3:]] == [100, 0, 250]


def test_host_that_a_worker_forgot_starts_again():
    ledger = TrafficHistory()
    ledger.add_totals("1", {"a.test": [5, 500, 500]}, NOW)
    ledger.add_totals("1", {"a.test": [1, 10, 900]}, NOW)
    assert get_totals_by_host(ledger) == {"a.test": [6, 510, 1400]}


def test_flood_of_names_hides_no_large_transfer_and_loses_no_byte():
    ledger = TrafficHistory()
    ledger.add_totals(
        "1", {f"{n}.test": [1, 1, 1] for n in range(500)} | {"big.test": [1, 999, 0]}, NOW
    )
    found = get_totals_by_host(ledger)
    assert len(found) == traffic.MAX_HOSTS_PER_STEP + 1
    assert found["big.test"] == [1, 999, 0]
    assert traffic.sum_counts(found.values()) == [501, 1499, 500]


def test_only_last_hour_and_running_workers_are_retained():
    ledger = TrafficHistory()
    ledger.add_totals("1", {"a.test": [1, 1, 1]}, NOW)
    ledger.prune_entries(["2"], NOW + 3599)
    assert get_totals_by_host(ledger, NOW + 3599) == {"a.test": [1, 1, 1]}
    ledger.prune_entries(["2"], NOW + 3600)
    assert ledger == TrafficHistory()


def test_hosts_past_the_busiest_still_count_in_the_total():
    ledger = TrafficHistory()
    for minute in range(3):
        hosts = {f"{minute}-{n}.test": [1, 100 + n, 0] for n in range(60)}
        ledger.add_totals(str(minute), hosts, NOW - 60 * minute)
    shown = ledger.get_top_hosts(traffic.get_window_start(NOW), 3)
    assert list(shown) == [traffic.OTHER_HOSTS, "2-59.test", "1-59.test", "0-59.test"]
    everything = traffic.sum_counts(map(traffic.sum_counts, shown.values()))
    assert everything == [180, 3 * sum(range(100, 160)), 0]
