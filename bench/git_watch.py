"""How long a new hook stays where git would run it. The ratio is to the target."""

import os
import secrets
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.comparison import Comparison
from tests.lab.network import Lab
from tests.lab.watched_project import WatchedProject

_TARGET = {"target": lambda: 50.0}
_SAMPLE_COUNT = 20
_FILES_PER_DIRECTORY = 10


def generate_comparisons(_: Lab) -> Iterator[Comparison]:
    for file_count in (1_000, 100_000):
        with TemporaryDirectory() as directory:
            project = WatchedProject(Path(directory))
            project.run_shell("git init -q")
            _create_files(project.root / "src", file_count)
            _create_files(project.directory / "package", 5_000)
            project.start_all()
            try:
                project.get_findings_when_idle()
                yield from _compare_lifetimes(project, f"{file_count:,} files")
                with _generate_churn(project):
                    yield from _compare_lifetimes(project, f"{file_count:,} files and churn")
            finally:
                project.kill_all()


def _compare_lifetimes(project: WatchedProject, tree: str) -> Iterator[Comparison]:
    for name, measure in (
        ("Hook", _measure_hook),
        ("Setting", _measure_setting),
        ("New repository", _measure_repository),
    ):
        measure_worst = partial(
            lambda measure_once: max(measure_once(project) for _ in range(_SAMPLE_COUNT)), measure
        )
        yield Comparison(
            f"{name}, {tree}, worst of {_SAMPLE_COUNT}", "ms", {"": measure_worst} | _TARGET
        )


def _create_files(root: Path, file_count: int) -> None:
    for number in range(file_count // _FILES_PER_DIRECTORY):
        directory = root / str(number // 100) / str(number)
        directory.mkdir(parents=True)
        for name in range(_FILES_PER_DIRECTORY):
            (directory / f"{name}.js").touch()


@contextmanager
def _generate_churn(project: WatchedProject) -> Iterator[None]:
    """Continuously unpack and remove packages, as `npm install` does at peak load."""
    script = "until [ -e ../stop ]; do cp -r ../package node_modules; rm -r node_modules; done"
    with subprocess.Popen(["sh", "-c", script], cwd=project.root):
        try:
            yield
        finally:
            (project.directory / "stop").touch()


def _measure_hook(project: WatchedProject) -> float:
    (project.directory / "draft").write_text("#!/bin/sh\n")
    return _measure_lifetime(project.directory / "draft", project.root / ".git/hooks/update")


def _measure_setting(project: WatchedProject) -> float:
    config = project.root / ".git/config"
    (project.directory / "draft").write_text(config.read_text() + "[core]\nfsmonitor = x\n")
    return _measure_lifetime(project.directory / "draft", config)


def _measure_repository(project: WatchedProject) -> float:
    staged_path = project.directory / "new"
    for name in ("objects", "refs", "hooks"):
        (staged_path / "a/.git" / name).mkdir(parents=True)
    for name in ("HEAD", "hooks/update"):
        (staged_path / "a/.git" / name).write_text("ref: refs/heads/main\n")
    target_path = project.root / secrets.token_hex(4)
    elapsed = _measure_lifetime(staged_path, target_path, "a/.git/hooks/update")
    project.run_shell(f"rm -r {target_path.name}")
    return elapsed


def _measure_lifetime(staged_path: Path, target_path: Path, relative_path: str = "") -> float:
    time.sleep(0.03)
    inode, start_time = os.stat(staged_path / relative_path).st_ino, time.perf_counter()
    staged_path.replace(target_path)
    try:
        while os.stat(target_path / relative_path).st_ino == inode:
            time.sleep(0.0005)
    except FileNotFoundError:
        pass
    return (time.perf_counter() - start_time) * 1000
