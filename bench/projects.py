"""Everyday work in a box, against the same box with the firewall off."""

import base64
import hashlib
import io
import json
import random
import shlex
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench.boxes import run_box
from bench.comparison import Comparison
from tests.lab.box import Box
from tests.lab.network import Lab

# Inspected and download-only, like the built-in registry.
REGISTRY = "https://inspected.test/files/npm"
_ALLOWLIST = "GET:inspected.test/* lasting.test repo:github.com/ours/*"
_KEY = "github_pat_canary"
_FILES_PER_PACKAGE = 20
_LOOKUPS = """
import socket, statistics, time
times = []
for _ in range(2000):
    started = time.perf_counter()
    socket.getaddrinfo(NAME, 443)
    times.append(time.perf_counter() - started)
print(1000 * statistics.median(times))
"""


def generate_comparisons(lab: Lab) -> Iterator[Comparison]:
    lab.set_dns_record("lasting.test", lab.get_ipv4("shared"), lab.get_ipv6("shared"))
    with (
        run_box(lab, {"CLIDE_ALLOWED_HOSTS": _ALLOWLIST, "GH_TOKEN": _KEY}) as box,
        run_box(lab, {"CLIDE_FIREWALL": "0"}) as direct,
    ):

        def build_contenders(
            measure: Callable[..., float], *arguments: object
        ) -> dict[str, Callable[[], float]]:
            boxes = {"clide": box, "no firewall": direct}
            return {name: partial(measure, sender, *arguments) for name, sender in boxes.items()}

        _publish_packages(lab.directory / "files" / "npm", 600)
        for count in (30, 600):
            yield Comparison(
                f"`npm install` of {count} packages", "s", build_contenders(_measure_install, count)
            )
        for count in (200, 20_000):
            _push_repository(box, count)
            yield Comparison(
                f"`git clone` of {count:,} files", "s", build_contenders(_measure_clone, count)
            )
        for name, ttl in (("lasting.test", "a minute"), ("inspected.test", "zero")):
            yield Comparison(
                f"Repeated lookup, with a TTL of {ttl}",
                "ms",
                build_contenders(_measure_lookup, name),
            )


def _publish_packages(directory: Path, count: int) -> None:
    directory.mkdir(exist_ok=True)
    generator = random.Random(0)
    for number in range(count):
        manifest = {"name": f"p{number}", "version": "1.0.0"}
        files = {f"{n}.js": generator.randbytes(2000).hex() for n in range(_FILES_PER_PACKAGE)}
        tarball = _build_tarball(files | {"package.json": json.dumps(manifest)})
        (directory / f"p{number}.tgz").write_bytes(tarball)
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode()
        dist = {"tarball": f"{REGISTRY}/p{number}.tgz", "integrity": integrity}
        listing = {
            "dist-tags": {"latest": "1.0.0"},
            "versions": {"1.0.0": manifest | {"dist": dist}},
        }
        (directory / f"p{number}").write_text(json.dumps(manifest | listing))


def _build_tarball(files: dict[str, str]) -> bytes:
    tarball = io.BytesIO()
    with tarfile.open(fileobj=tarball, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return tarball.getvalue()


def _measure_install(box: Box, count: int) -> float:
    manifest = json.dumps({"dependencies": {f"p{number}": "1.0.0" for number in range(count)}})
    options = f"--registry={REGISTRY}/ --cache=cache --no-audit --no-fund --no-update-notifier"
    script = f"echo {shlex.quote(manifest)} >package.json; npm install {options}"
    return _measure_script(
        box, script, "find node_modules -name '*.js'", count * _FILES_PER_PACKAGE
    )


def _push_repository(box: Box, count: int) -> None:
    script = f"""git init -q
        head -c {count * 3000} /dev/urandom | base64 | split -n r/{count} -a 5 - f
        git add .; git -c user.name=bench -c user.email=bench@example.com commit -qm files
        git push -q https://github.com/ours/of-{count}.git main"""
    _measure_script(box, script, "git ls-files", count)


def _measure_clone(box: Box, count: int) -> float:
    return _measure_script(
        box, f"git clone -q https://github.com/ours/of-{count}.git .", "ls", count
    )


def _measure_script(box: Box, script: str, listing: str, count: int) -> float:
    """Time `script` in an empty directory. `listing` must then print `count` lines."""
    result = box.run_as_agent(f"""set -e; cd $(mktemp -d); trap 'rm -rf $PWD' EXIT
        echo $EPOCHREALTIME; {{ {script}; }} >&2; echo $EPOCHREALTIME; {listing} | wc -l""")
    start_time, *rest = result.stdout.split()
    if rest[1:] != [str(count)]:
        raise RuntimeError(f"the script did not produce {count} files: {result.stderr[-300:]}")
    return float(rest[0]) - float(start_time)


def _measure_lookup(box: Box, name: str) -> float:
    return float(box.run_python(f"NAME = {name!r}{_LOOKUPS}").stdout)
