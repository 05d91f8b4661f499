"""A shim against the program that it starts, and a first install against micromamba."""

import sys
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory

from bench.boxes import run_box
from bench.comparison import Comparison
from clide.runtime import paths
from tests.lab.box import Box
from tests.lab.conda_channel import CondaChannel
from tests.lab.network import Lab

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_STORE = f"~/{paths.TOOLCHAIN_STORE_IN_HOME}"
# The command, its version file, and the conda spec. Neither has an excluded dependency.
_TOOLCHAINS = {
    "deno": ("deno --version", "deno.json", "deno"),
    "java": ("java -version", "pom.xml", "openjdk 21.*"),
}
_MEDIAN_OF_RUNS = """
import statistics, subprocess, sys, time
def measure_once():
    start_time = time.perf_counter()
    subprocess.run(sys.argv[2:], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start_time
print(1000 * statistics.median(measure_once() for _ in range(int(sys.argv[1]))))
"""


def generate_comparisons(lab: Lab) -> Iterator[Comparison]:
    channel = CondaChannel.from_lab(lab)
    with TemporaryDirectory() as cache_directory:
        for spec in ("micromamba", *(spec for _, _, spec in _TOOLCHAINS.values())):
            channel.add_real_packages([spec], cache_directory)
    # micromamba expects a compressed index, as conda-forge has.
    for index in channel.directory.glob("*/repodata.json"):
        index.with_suffix(".json.zst").write_bytes(zstd.compress(index.read_bytes()))
    channel_url = lab.registries["conda"][0]
    with run_box(lab, {}) as box:
        (box.workspace / ".tool-versions").write_text("micromamba latest\n")
        box.run_as_agent(f"micromamba --version; cp -a {_STORE}/environments/micromamba-* ~/mamba")
        (box.workspace / ".tool-versions").unlink()
        for name, (command, version_file, spec) in _TOOLCHAINS.items():
            (box.workspace / version_file).touch()
            create_command = (
                "~/mamba/bin/micromamba create --yes --quiet --root-prefix ~/root --prefix ~/root/e"
                f" --override-channels --channel {channel_url} '{spec}' && ~/root/e/bin/{command}"
            )
            contenders = {
                "": partial(_measure_first_use, box, command),
                "micromamba": partial(_measure_first_use, box, create_command),
            }
            yield Comparison(f"The first use of {name}", "ms", contenders)
        box.run_as_agent("deno --version")
        program = box.run_as_agent(f"echo {_STORE}/environments/deno-*/bin/deno").stdout.strip()
        contenders = {
            "": partial(_measure_milliseconds, box, 50, "deno", "--version"),
            "no shim": partial(_measure_milliseconds, box, 50, program, "--version"),
        }
        yield Comparison("`deno --version`, installed", "ms", contenders)


def _measure_first_use(box: Box, command: str) -> float:
    box.run_as_agent(f"rm -rf {_STORE} ~/root ~/.cache/conda ~/.mamba")
    return _measure_milliseconds(box, 1, "bash", "-c", command)


def _measure_milliseconds(box: Box, run_count: int, *command: str) -> float:
    timer = ("clide-enter", paths.PYTHON, "-c", _MEDIAN_OF_RUNS, str(run_count))
    result = box.run(*timer, *command)
    assert result.succeeded, result.stderr
    return float(result.stdout)
