import pytest

from clide.util.processes import Activity
from entrypoint.common import stall


def measure_idle_seconds(get_activity, duration, slowdown=1):
    timer = stall.StallTimer(0)
    for now in range(1, duration + 1):
        timer.add_sample(get_activity(now), now, slowdown)
    return timer.idle_seconds


@pytest.mark.parametrize(
    ("get_activity", "duration", "is_restarted"),
    [
        pytest.param(lambda _: Activity(False, 1), 20, True, id="stopped"),
        pytest.param(lambda now: Activity(True, now), 30, True, id="infinite loop"),
        pytest.param(lambda _: Activity(True, 1), 320, True, id="disk hangs"),
        pytest.param(lambda now: Activity(True, now / 50), 280, False, id="starved"),
        pytest.param(lambda now: Activity(now % 2 == 0, now / 50), 280, False, id="slow disk"),
    ],
)
def test_only_a_hung_service_is_restarted(get_activity, duration, is_restarted):
    idle_seconds = measure_idle_seconds(get_activity, duration)
    assert idle_seconds >= stall.RESTART_AFTER_SECONDS if is_restarted else idle_seconds == 0


def test_host_load_stretches_the_limit_for_the_sidecar():
    idle_seconds = measure_idle_seconds(lambda _: Activity(False, 0), 60, slowdown=25)
    assert 0 < idle_seconds < stall.UNHEALTHY_AFTER_SECONDS
