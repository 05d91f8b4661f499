"""Reads .php-version, and the `php` constraint of composer.json."""

import json
import re
from pathlib import Path

from clide.agent.toolchains import versions
from clide.agent.toolchains.model import Requirement
from clide.agent.toolchains.version_files import get_nested_value
from clide.agent.toolchains.versions import VERSION_PATTERN
from clide.util.errors import quote_text


def read_requirement(path: Path, text: str) -> Requirement | None:
    if path.name == ".php-version":
        version = versions.read_version_line(text)
        return Requirement(versions.parse_version_prefix(version)) if version else None
    try:
        constraint = get_nested_value(json.loads(text), "require", "php")
    except ValueError:  # Composer reports it better.
        return None
    if not isinstance(constraint, str):
        return None
    alternatives = re.split(r"\|\|?", constraint)
    return Requirement("|".join(map(_convert_range, alternatives)), is_hint=True)


def _convert_range(text: str) -> str:
    if match := re.fullmatch(rf"\s*({VERSION_PATTERN})\s+-\s+({VERSION_PATTERN})\s*", text):
        return f">={match[1]},(<={match[2]}|{match[2]}.*)"
    terms = re.findall(r"([\^~]|[<>!=]=|[<>=])?\s*([^\s,\^~<>!=]+)", text)
    if not terms:
        raise ValueError(f"{quote_text(text)} is not a version constraint")
    return ",".join(_convert_term(*term) for term in terms)


def _convert_term(operator: str, text: str) -> str:
    prefix_spec = versions.parse_version_prefix(text.partition("@")[0])
    version = prefix_spec.removesuffix(".*")
    if operator in ("", "=", "==") or version == "*":
        return prefix_spec
    if operator in ("^", "~"):
        return versions.build_range(version, 1 if operator == "^" else version.count("."))
    return operator + version
