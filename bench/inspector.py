"""Model requests through the request inspector, against the same host without it."""

import json
import secrets
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median

from bench.boxes import run_box
from bench.comparison import Comparison
from tests.lab.box import Box
from tests.lab.network import Lab

_URL = "https://api.anthropic.com/echo"
_SETTINGS = {
    "ANTHROPIC_API_KEY": "sk-ant-api03-the-real-one",
    "CLIDE_ALLOWED_HOSTS": "POST|DELETE:api.anthropic.com/echo/*",
}
# The gateway swaps the key for both methods, but routes no DELETE to the inspector.
_METHODS = {"clide": "POST", "no inspector": "DELETE"}
_CURL = (
    "curl -4 -s --http1.1 -H Expect: -H 'content-type: application/json'"
    ' -H "x-api-key: $ANTHROPIC_API_KEY"'
)
_BODY_BYTES = {"10 kB": 10_000, "2 MB": 2_000_000}
_TOOL_RESULT_LENGTH = 2000
_SECRET_COUNT = _STREAM_COUNT = 20


def generate_comparisons(lab: Lab) -> Iterator[Comparison]:
    with run_box(lab, _SETTINGS) as box:
        lines = (f"KEY_{n}_SECRET={secrets.token_urlsafe()}\n" for n in range(_SECRET_COUNT))
        (box.workspace / ".env").write_text("".join(lines))
        for label, byte_count in _BODY_BYTES.items():
            (box.workspace / str(byte_count)).write_text(_create_conversation(byte_count))
            contenders = {
                name: partial(_measure_latency, box, method, byte_count)
                for name, method in _METHODS.items()
            }
            yield Comparison(f"A model request of {label}", "ms", contenders)
        memory = {
            "clide": partial(_measure_peak_memory, box, _STREAM_COUNT),
            "one stream": partial(_measure_peak_memory, box, 1),
        }
        yield Comparison(f"The inspector with {_STREAM_COUNT} streams of 2 MB", "MiB", memory)


def _create_conversation(byte_count: int) -> str:
    """Tool calls and their results, which hold this project's source."""
    source = "".join(path.read_text() for path in sorted(Path("clide").glob("*/*.py")))
    offsets = cycle(range(0, len(source), _TOOL_RESULT_LENGTH))
    messages: list[object] = []
    while byte_count > 0:
        offset, call_id = next(offsets), f"toolu_{secrets.token_hex(12)}"
        call = {"type": "tool_use", "id": call_id, "name": "Read", "input": {"offset": offset}}
        text = source[offset : offset + _TOOL_RESULT_LENGTH]
        result = {"type": "tool_result", "tool_use_id": call_id, "content": text}
        turn = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
        messages += turn
        byte_count -= len(json.dumps(turn))
    return json.dumps({"model": "any", "max_tokens": 1, "messages": messages})


def _send_requests(box: Box, options: str, url: str) -> list[float]:
    """Return each request's duration in seconds."""
    report = "-w '%{stderr}%{time_total} %{http_code}\\n'"
    result = box.run_as_agent(f"{_CURL} {report} {options} '{url}'")
    rows = [line.split() for line in result.stderr.splitlines()]
    if {status for _, status in rows} != {"200"}:
        raise RuntimeError(f"{url} failed: {result.stdout[:200]}")
    return [float(seconds) for seconds, _ in rows]


def _measure_latency(box: Box, method: str, byte_count: int) -> float:
    options = f"-X {method} --data-binary @/workspace/{byte_count}"
    return 1000 * median(_send_requests(box, options, f"{_URL}/digest?[1-100]"))


def _measure_peak_memory(box: Box, stream_count: int) -> float:
    box.run_supervisorctl("restart", "inspector")
    options = f"--data-binary @/workspace/{_BODY_BYTES['2 MB']} --parallel --parallel-immediate"
    options += f" --no-progress-meter --parallel-max {stream_count}"
    _send_requests(box, options, f"{_URL}/digest?[1-{5 * stream_count}]")
    peak = box.run_as_root(f"grep VmHWM /proc/{box.get_pid('inspector')}/status").stdout
    return int(peak.split()[1]) / 1024
