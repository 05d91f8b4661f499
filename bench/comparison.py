"""Runs contenders in turn, and prints their medians and ratios."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Comparison:
    """The first contender is clide. Each of the others is a baseline."""

    title: str
    unit: str
    contenders: Mapping[str, Callable[[], float]]

    def measure_rows(self, rounds: int) -> list[str]:
        samples: dict[str, list[float]] = {name: [] for name in self.contenders}
        for run in self.contenders.values():
            run()  # Warms up.
        for round_index in range(rounds):
            # Alternate the order, so that drift on the machine biases no contender.
            for name in list(self.contenders)[:: -1 if round_index % 2 else 1]:
                samples[name].append(self.contenders[name]())
        subject, *baselines = samples
        rows = []
        for name in baselines:
            ratios = sorted(a / b for a, b in zip(samples[subject], samples[name], strict=True))
            rows.append(
                f"| {self.title}, {self.unit} | {median(samples[subject]):.4g} | {name}"
                f" | {median(samples[name]):.4g} | {median(ratios):.2f}"
                f" | {ratios[0]:.2f} to {ratios[-1]:.2f} |"
            )
        return rows


TABLE_HEADER = "| Work | clide | Baseline | Value | Ratio | Range |\n|---|---|---|---|---|---|"
