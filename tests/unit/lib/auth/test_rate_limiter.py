from clide.lib.auth.rate_limiter import MAX_CLIENT_COUNT, RateLimiter


def test_last_failure_starts_a_lockout_of_one_period() -> None:
    limiter = RateLimiter(max_failures=3, period_seconds=60)
    assert [limiter.record_failure("a", now) for now in (0, 10, 20)] == [False, False, True]
    assert limiter.get_lockout_seconds("a", 30) == 50
    assert limiter.get_lockout_seconds("a", 80) == 0


def test_failures_expire() -> None:
    limiter = RateLimiter(max_failures=2, period_seconds=60)
    assert [limiter.record_failure("a", now) for now in (0, 60, 120)] == [False, False, False]


def test_full_table_evicts_the_oldest_client_and_accepts_a_new_one() -> None:
    limiter = RateLimiter(max_failures=1, period_seconds=60)
    for client in range(MAX_CLIENT_COUNT + 1):
        limiter.record_failure(str(client), 0)
    assert limiter.get_lockout_seconds("newcomer", 1) == 0
    assert limiter.get_lockout_seconds("0", 1) == 0
    assert limiter.get_lockout_seconds("1", 1) == 59
