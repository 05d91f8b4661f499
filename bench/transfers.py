"""curl workloads in a box. Each function checks the responses and returns a measurement."""

import os
from pathlib import Path
from statistics import median

from tests.lab.box import Box

_MIB = 1 << 20
# With the whole bundle, curl's parsing of it would hide what a connection costs.
_CURL = 'curl -4 -s --http1.1 --cacert "$NODE_EXTRA_CA_CERTS" --capath /nonexistent'
SIZES = {"small": 1024, "medium": 16 * _MIB, "large": 512 * _MIB}


def write_files(directory: Path) -> None:
    block = os.urandom(_MIB)
    for name, size in SIZES.items():
        (directory / name).write_bytes((block * (size // _MIB + 1))[:size])


def measure_throughput(box: Box, site: str, file: str, options: str = "") -> float:
    count = 2 * SIZES["large"] // SIZES[file]
    return SIZES[file] / _MIB * _measure_request_rate(box, site, file, count, options)


def measure_new_connections(box: Box, site: str, options: str = "") -> float:
    return _measure_request_rate(
        box, site, "small", 500, f"{options} --no-sessionid -H 'Connection: close'"
    )


def measure_keep_alive(box: Box, site: str, options: str = "") -> float:
    return _measure_request_rate(box, site, "small", 5000, options)


def measure_parallel_keep_alive(box: Box, site: str, options: str = "") -> float:
    return measure_keep_alive(
        box, site, f"{options} --parallel --parallel-max 8 --no-progress-meter"
    )


def measure_first_byte(box: Box, site: str, options: str = "") -> float:
    """Median milliseconds from a request, on an open connection, to a stream's first byte."""
    timing = "-w '%{stderr}%{time_starttransfer} %{time_pretransfer} %{http_code}\\n'"
    result = box.run_as_agent(f"{_CURL} {timing} {options} -d x '{site}/echo/held/ready?[1-200]'")
    rows = [line.split() for line in result.stderr.splitlines()]
    if {status for *_, status in rows} != {"200"}:
        raise RuntimeError(f"{site} did not stream: {result.stderr[:200]}")
    return 1000 * median(float(first) - float(sent) for first, sent, _ in rows)


def _measure_request_rate(box: Box, site: str, file: str, count: int, options: str) -> float:
    """Return requests per second, timed inside the box."""
    curl = f"{_CURL} -w '%{{stderr}}%{{size_download}}\\n' {options}"
    fetch = f"{curl} '{site}/files/{file}?[1-{count}]' >/dev/null 2>/tmp/sizes"
    result = box.run_as_agent(
        f"echo $EPOCHREALTIME; {fetch}; echo $EPOCHREALTIME; uniq -c /tmp/sizes"
    )
    start_time, end_time, *sizes = result.stdout.split()
    if sizes != [str(count), str(SIZES[file])]:
        raise RuntimeError(f"unexpected response sizes from {site}: {result.stdout[:200]}")
    return count / (float(end_time) - float(start_time))
