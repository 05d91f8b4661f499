import json

import pytest

from clide.lib.audit_log import log_file, reader
from clide.lib.audit_log.events import format_event, format_timestamp
from clide.lib.audit_log.reader import Query


def create_event(number):
    verdict = "refused" if number % 2 else "allowed"
    return {"time": number, "event": "web", "verdict": verdict, "name": f"{number}.test"} | {
        "port": 44 if number == 7 else 443
    }


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(log_file, "MAX_FILE_BYTES", 500)
    monkeypatch.setattr(reader, "_BLOCK_BYTES", 150)
    log = log_file.LogFile(tmp_path)
    for number in range(22):
        log.append_events([create_event(number)])
    assert len(list(tmp_path.iterdir())) > 3
    return log


def read_event_numbers(directory, wait=None, **query):
    lines = reader.read_events(directory, Query(**query), wait)
    return [int(json.loads(line)["name"].partition(".")[0]) for line in lines]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, range(22)),
        ({"last": 100}, range(22)),
        ({"last": 12}, range(10, 22)),
        ({"last": 0}, []),
        ({"since": format_timestamp(9)}, range(9, 22)),
        ({"since": format_timestamp(9), "last": 100}, range(9, 22)),
        ({"verdict": "refused", "last": 8}, range(7, 22, 2)),
        ({"host": "1?.test"}, range(10, 20)),
        ({"host": "1.test"}, [1]),
        ({"port": 44}, [7]),
        ({"event": "login"}, []),
    ],
)
def test_filters_work_across_rotated_files(log, tmp_path, query, expected):
    assert read_event_numbers(tmp_path, **query) == list(expected)


def test_following_misses_and_repeats_nothing_across_rotations(log, tmp_path):
    batches = [range(22, 23), range(0), range(23, 25), range(25, 37), range(37, 40)]

    def write_next_batch():
        for number in batches[0] if batches else ():
            log.append_events([create_event(number)])
        return bool(batches) and batches.pop(0) is not None

    assert read_event_numbers(tmp_path, write_next_batch, follow=True, last=2) == list(
        range(20, 40)
    )


def test_truncated_line_and_empty_log_are_ignored(tmp_path):
    assert read_event_numbers(tmp_path, last=5) == []
    (tmp_path / log_file.FILE_NAME).write_text('{"name":"1\n{"name":"2.test"}\n{"name":"3.test"')
    assert read_event_numbers(tmp_path) == read_event_numbers(tmp_path, last=5) == [2]


def test_format_event_escapes_control_characters():
    hostile = dict.fromkeys(("name", "method", "path", "reason"), "\x1b[2J\n\x9b")
    assert format_event(create_event(1) | hostile).isprintable()
