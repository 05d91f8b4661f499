import pytest


def mark_slow_except(default_cases, cases):
    """Return `cases` for `parametrize`, with only `default_cases` in the default run."""
    assert all(case in cases for case in default_cases)
    return [
        case
        if case in default_cases
        else pytest.param(*(case if isinstance(case, tuple) else [case]), marks=pytest.mark.slow)
        for case in cases
    ]
