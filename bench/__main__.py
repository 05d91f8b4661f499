"""Print a table of medians and ratios. Run it as scripts/bench."""

import argparse
from collections.abc import Iterator
from tempfile import TemporaryDirectory

from bench import (
    backup,
    chat,
    checkpoints,
    commands,
    company_proxy,
    git_watch,
    growth,
    guard,
    idle,
    inspector,
    projects,
    relay,
    start,
    terminal,
    tls_passthrough,
    tls_termination,
    toolchains,
    transfers,
)
from bench.comparison import TABLE_HEADER, Comparison
from tests.lab.network import Lab

IN_PROCESS_GROUPS = {"growth": growth.generate_comparisons, "relay": relay.generate_comparisons}
LAB_GROUPS = {
    "start": start.generate_comparisons,
    "passthrough": tls_passthrough.generate_comparisons,
    "inspected": tls_termination.generate_comparisons,
    "inspector": inspector.generate_comparisons,
    "projects": projects.generate_comparisons,
    "idle": idle.generate_comparisons,
    "terminal": terminal.generate_comparisons,
    "checkpoints": checkpoints.generate_comparisons,
    "commands": commands.generate_comparisons,
    "git-watch": git_watch.generate_comparisons,
    "guard": guard.generate_comparisons,
    "chat": chat.generate_comparisons,
    "proxy": company_proxy.generate_comparisons,
    "backup": backup.generate_comparisons,
    "toolchains": toolchains.generate_comparisons,
}
GROUPS = [*IN_PROCESS_GROUPS, *LAB_GROUPS]


def generate_comparisons(groups: list[str]) -> Iterator[Comparison]:
    for group in groups:
        if group in IN_PROCESS_GROUPS:
            yield from IN_PROCESS_GROUPS[group]()
    if lab_groups := [group for group in groups if group in LAB_GROUPS]:
        with TemporaryDirectory(ignore_cleanup_errors=True) as directory, Lab(directory) as lab:
            transfers.write_files(lab.directory / "files")
            for group in lab_groups:
                yield from LAB_GROUPS[group](lab)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--only", action="append", choices=GROUPS)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    print(TABLE_HEADER)
    for comparison in generate_comparisons(options.only or GROUPS):
        print(*comparison.measure_rows(options.rounds), sep="\n", flush=True)


if __name__ == "__main__":
    main()
