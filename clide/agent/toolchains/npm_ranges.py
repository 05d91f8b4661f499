"""Converts npm's semver ranges to conda version specs."""

import re

_PARTIAL_VERSION = r"v?(\d+|[xX*])(?:\.(\d+|[xX*]))?(?:\.(\d+|[xX*]))?(?:[-+][\w.+-]+)?"
_COMPARATOR = re.compile(rf"(\^|~>?|[<>]=?|=)?{_PARTIAL_VERSION}")


def convert_npm_range(npm_range: str) -> str:
    """Raise ValueError if `npm_range` is malformed. Prerelease tags are ignored."""
    alternatives = []
    for alternative in npm_range.split("||"):
        text = re.sub(r"^(\S+) - (\S+)$", r">=\1 <=\2", " ".join(alternative.split()))
        constraints = []
        for comparator in re.sub(r"([<>=~^]) ", r"\1", text).split():
            if not (match := _COMPARATOR.fullmatch(comparator)):
                raise ValueError(f"{npm_range[:80]!r} is not a version range")
            constraints += _convert_comparator(match)
        if not constraints:
            return "*"
        alternatives.append(",".join(constraints))
    return "|".join(alternatives)


def _convert_comparator(match: re.Match[str]) -> list[str]:
    operator, *components = match.groups("")
    numbers = []
    for component in components:
        if not component.isdigit():
            break
        numbers.append(int(component))
    if not numbers:
        return []
    version = ".".join(map(str, numbers))
    match operator:
        case "^":
            index = next((i for i, number in enumerate(numbers) if number), len(numbers) - 1)
            return [f">={version}", f"<{_increment_version(numbers[: index + 1])}"]
        case "~" | "~>":
            return [f">={version}", f"<{_increment_version(numbers[:2])}"]
        case ">":
            return [f">={_increment_version(numbers)}"]
        case "<=":
            return [f"<{_increment_version(numbers)}"]
        case ">=" | "<":
            return [operator + version]
    return [version if len(numbers) == 3 else f"{version}.*"]


def _increment_version(numbers: list[int]) -> str:
    return ".".join(map(str, [*numbers[:-1], numbers[-1] + 1]))
