"""Reads the version ranges in Python's manifests, as conda version specs."""

import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from clide.agent.toolchains.model import Requirement
from clide.agent.toolchains.version_files import get_nested_value, report_ignored_file

_VERSION = r"\d+(?:\.\d+)*(?:(?:a|b|rc)\d+)?"
_CLAUSE = re.compile(rf"(===?|!=|~=|[<>]=?|[~^=])?({_VERSION})(\.\*)?")


def read_toml_strings(path: Path, text: str, *dotted_keys: str) -> list[str]:
    """Return the values of those `dotted_keys` that hold a string."""
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        report_ignored_file(path, str(error))
        return []
    values = [get_nested_value(document, *key.split(".")) for key in dotted_keys]
    return [value for value in values if isinstance(value, str)]


def convert_to_hint(specifiers: Sequence[str]) -> Requirement | None:
    """Return the intersection of the well-formed `specifiers`."""
    specs = []
    for specifier in specifiers:
        with suppress(ValueError):
            specs.append(convert_specifier(specifier))
    if len(specs) > 1:
        specs = [f"({spec})" if "|" in spec else spec for spec in specs]
    return Requirement(",".join(specs), is_hint=True) if specs else None


def convert_specifier(specifier: str) -> str:
    """Convert a PEP 440 specifier or a Poetry constraint. Raise ValueError if it is malformed."""
    alternatives = []
    for alternative in re.split(r"\|\|?", specifier):
        clauses = re.sub(r"([<>=~^]) +", r"\1", alternative).replace(",", " ").split()
        if clauses in ([], ["*"]):
            return "*"
        matches = [match for clause in clauses if (match := _CLAUSE.fullmatch(clause))]
        if len(matches) < len(clauses):
            raise ValueError(f"{specifier[:80]!r} is not a version specifier")
        alternatives.append(",".join(_convert_clause(*match.groups("")) for match in matches))
    return "|".join(alternatives)


def _convert_clause(operator: str, version: str, wildcard: str) -> str:
    components = version.split(".")
    match operator:
        case "^":
            prefix = components[: 2 if components[0] == "0" else 1]
        case "~":
            prefix = components[:2]
        case "~=":
            prefix = components[:-1] or components
        case "!=":
            return f"!={version}{wildcard}"
        case "<" | "<=" | ">" | ">=":
            return operator + version
        case _:
            # No project that writes "==3.12" means only 3.12.0.
            is_prefix = wildcard or len(components) < 3
            return f"{version}.*" if is_prefix else version
    return f">={version},{'.'.join(prefix)}.*"
