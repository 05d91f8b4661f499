"""From the user's command to a shell prompt in the web terminal."""

import secrets
import socket
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import httpx

from bench.boxes import run_box
from bench.comparison import Comparison
from clide.host.verify.waiting import wait_until
from scripts.lab_images import BOX_IMAGE
from tests.lab import terminal
from tests.lab.box import Box
from tests.lab.network import Lab

# A reused address would wait on a stale ARP entry.
_FRESH_HOSTS = cycle(range(32, 128))


def generate_comparisons(lab: Lab) -> Iterator[Comparison]:
    baseline = {"bare `docker run`": partial(_measure_bare_run, lab)}
    for entry_count in (10, 5000):
        hosts = " ".join(f"host{number}.test" for number in range(entry_count))
        measure = partial(_measure_docker_run, lab, hosts)
        yield Comparison(
            f"`docker run` to a prompt, {entry_count} entries", "s", {"": measure} | baseline
        )
    yield Comparison(
        "`docker compose up` to a prompt", "s", {"": partial(_measure_compose_up, lab)} | baseline
    )
    contenders = {"": partial(_measure_compose_stop, lab), "the target": partial(float, 3)}
    yield Comparison("`docker compose stop`", "s", contenders)


def _run_container(lab: Lab, name: str, *arguments: str) -> None:
    network = ["--network", lab.name, "--dns", lab.nameserver]
    command = ["docker", "run", "--name", name, *network, *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def _measure_bare_run(lab: Lab) -> float:
    name, start_time = f"{lab.name}-bare", time.perf_counter()
    _run_container(lab, name, "--entrypoint", "true", BOX_IMAGE)
    elapsed = time.perf_counter() - start_time
    lab.docker.containers.get(name).remove()
    return elapsed


def _measure_docker_run(lab: Lab, hosts: str) -> float:
    name, address = f"{lab.name}-alone", str(lab.subnet[next(_FRESH_HOSTS)])
    box = SimpleNamespace(url=f"http://{address}:7681/", user="me", password=secrets.token_hex(16))
    settings = ["TTYD_USER=me", f"TTYD_PASS={box.password}", f"CLIDE_ALLOWED_HOSTS={hosts}"]
    options = ["--detach", "--cap-add=NET_ADMIN", f"--ip={address}"]
    start_time = time.perf_counter()
    try:
        _run_container(lab, name, *options, *(f"--env={line}" for line in settings), BOX_IMAGE)
        wait_until(partial(_is_listening, address), interval_seconds=0.01)
        return _wait_for_prompt(box) - start_time
    finally:
        lab.docker.containers.get(name).remove(force=True)


def _measure_compose_up(lab: Lab) -> float:
    with TemporaryDirectory() as directory:
        box, start_time = Box(lab, directory), time.perf_counter()
        try:
            box.run_compose("up", "--detach", "--no-build")
            wait_until(partial(_is_responding, box.url), interval_seconds=0.01)
            return _wait_for_prompt(box) - start_time
        finally:
            box.remove_stack()


def _measure_compose_stop(lab: Lab) -> float:
    with run_box(lab, {}) as box:
        start_time = _wait_for_prompt(box.up())
        box.run_compose("stop")
        return time.perf_counter() - start_time


def _is_listening(address: str) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex((address, 7681)) == 0


def _is_responding(url: str) -> bool:
    try:
        return httpx.get(url, verify=False).status_code == 401
    except httpx.TransportError:
        return False


def _wait_for_prompt(box: Box) -> float:
    with terminal.open_terminal(box.url, terminal.log_in(box)) as shell:
        shell.run("true")
        return time.perf_counter()
