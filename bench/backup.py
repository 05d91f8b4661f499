"""Backup and restore of a running box, against tar with gzip on the same volumes."""

import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.boxes import run_box
from bench.comparison import Comparison
from clide.host.cli.backup.archive import VOLUME_KEYS
from scripts.lab_images import BOX_IMAGE
from tests.lab.box import Box
from tests.lab.network import Lab

# Real programs and libraries for the home, and a project that has a checkpoint.
_SETUP_SCRIPTS = {
    "a new box": "true",
    "a used box": "cp -r /opt/tools /opt/clide/venv ~ && cp -r /usr/lib/gcc /usr/include .",
}


def generate_comparisons(lab: Lab) -> Iterator[Comparison]:
    for title, setup_script in _SETUP_SCRIPTS.items():
        with run_box(lab, {}) as box, TemporaryDirectory() as directory:
            assert box.up().run_as_agent(setup_script).succeeded
            _run_cli(box, "checkpoints", "take")
            clide_archive, tar_archive = Path(directory, "box.zip"), Path(directory, "box.tgz")
            for operation, with_clide, with_tar in (
                ("Backup", _run_backup, _back_up_with_tar),
                ("Restore", _run_restore, _restore_with_tar),
            ):
                contenders = {
                    "clide": partial(_measure_seconds, with_clide, box, clide_archive),
                    "tar": partial(_measure_seconds, with_tar, box, tar_archive),
                }
                yield Comparison(f"{operation} of {title}", "s", contenders)
            sizes = {
                "clide": partial(_get_size_mib, clide_archive),
                "tar": partial(_get_size_mib, tar_archive),
            }
            yield Comparison(f"The file of {title}", "MiB", sizes)


def _run_backup(box: Box, file: Path) -> None:
    file.unlink(missing_ok=True)
    _run_cli(box, "backup", str(file))


def _run_restore(box: Box, file: Path) -> None:
    _run_cli(box, "restore", str(file), "--yes")


def _back_up_with_tar(box: Box, file: Path) -> None:
    _run_in_volumes(box, file, f"tar --ignore-failed-read -czf /host/{file.name} *")


def _restore_with_tar(box: Box, file: Path) -> None:
    box.run_compose("stop")
    _run_in_volumes(box, file, f"find */ -mindepth 1 -delete; tar -xzf /host/{file.name}")
    box.up()


def _run_in_volumes(box: Box, file: Path, script: str) -> None:
    mounts = [f"--volume={box.name}_{volume}:/volumes/{volume}" for volume in VOLUME_KEYS]
    docker_run = ["docker", "run", "--rm", "--network=none", "--no-healthcheck", "--entrypoint=sh"]
    options = [*mounts, f"--volume={file.parent}:/host", "--workdir=/volumes"]
    subprocess.run(
        [*docker_run, *options, BOX_IMAGE, "-ec", script], check=True, capture_output=True
    )


def _run_cli(box: Box, *arguments: str) -> None:
    result = box.run_cli(*arguments)
    if result.returncode:
        raise RuntimeError(result.stderr)


def _measure_seconds(operation: Callable[[Box, Path], None], box: Box, file: Path) -> float:
    start_time = time.perf_counter()
    operation(box, file)
    return time.perf_counter() - start_time


def _get_size_mib(file: Path) -> float:
    return file.stat().st_size / (1 << 20)
