"""Finds names that are probably misspellings of those that clide reads."""

import re
from collections.abc import Collection, Iterator, Mapping
from difflib import SequenceMatcher

from clide.util.errors import InvalidSettingsError, quote_text

GIT_IDENTITY_NAMES = tuple(
    f"GIT_{role}_{field}" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL", "DATE")
)
_COMPOSE_NAMES = ("COMPOSE_FILE", "COMPOSE_PROJECT_NAME")
# What other tools call the same key. Ignoring one would look like a broken login.
KEY_ALIASES = {
    "GITHUB_TOKEN": "GH_TOKEN",
    "COPILOT_GITHUB_TOKEN": "GH_TOKEN",
    "GOOGLE_API_KEY": "GEMINI_API_KEY",
    "CLAUDE_API_KEY": "ANTHROPIC_API_KEY",
    "CODEX_API_KEY": "OPENAI_API_KEY",
    "DISCORD_TOKEN": "DISCORD_BOT_TOKEN",
    "TELEGRAM_TOKEN": "TELEGRAM_BOT_TOKEN",
}
_AMBIGUOUS_ALIASES = {"GL_TOKEN": "GITLAB_TOKEN"}
_MIN_SIMILARITY = 0.87
# Below this length, unrelated names such as GITEA_TOKEN and GITLAB_TOKEN are that similar.
_MIN_LENGTH_FOR_SIMILARITY = 15


def reject_misspelled_names(
    values: Mapping[str, str],
    setting_names: Collection[str],
    key_names: Collection[str],
    passed_names: Collection[str],
) -> None:
    """Reject only a name in the wrong case, and only while the right one is unset.

    A rejected edit leaves the previous settings active, so a guess must not cause one.
    """
    for name, correct_name in _find_misspellings(values, setting_names, key_names, passed_names):
        differs_in_case = KEY_ALIASES.get(name.upper(), name.upper()) == correct_name
        if differs_in_case and correct_name not in values:
            raise InvalidSettingsError(
                f"{quote_text(name)} is not read: names are upper case. Write {correct_name}."
            )


def describe_misspelled_names(
    values: Mapping[str, str],
    setting_names: Collection[str],
    key_names: Collection[str],
    passed_names: Collection[str],
) -> list[str]:
    return [
        f"{quote_text(name)} in .env is not read. Did you mean {correct_name}?"
        for name, correct_name in _find_misspellings(values, setting_names, key_names, passed_names)
    ]


def _find_misspellings(
    values: Mapping[str, str],
    setting_names: Collection[str],
    key_names: Collection[str],
    passed_names: Collection[str],
) -> Iterator[tuple[str, str]]:
    known_names = [*sorted(key_names), *GIT_IDENTITY_NAMES, *_COMPOSE_NAMES]
    correct_names = {name: name for name in known_names} | KEY_ALIASES
    for name, value in values.items():
        if not value or name in correct_names or name in setting_names or name in passed_names:
            continue
        correct_name = (
            _AMBIGUOUS_ALIASES.get(name)
            or _find_setting_without_prefix(name, setting_names)
            or _find_similar_name(name, correct_names)
        )
        if correct_name:
            yield name, correct_name


def _find_setting_without_prefix(name: str, setting_names: Collection[str]) -> str | None:
    """Single words and NO_PROXY are common names of other programs' variables."""
    prefixed_name = f"CLIDE_{name.upper()}"
    is_specific = "_" in name and "PROXY" not in prefixed_name
    return prefixed_name if is_specific and prefixed_name in setting_names else None


def _find_similar_name(name: str, correct_names: Mapping[str, str]) -> str | None:
    # A spare key such as GH_TOKEN_OLD or GH_TOKEN2 is deliberate.
    embedded_names = (known_name for known_name in correct_names if known_name in name)
    if any(re.fullmatch(rf"(\w+_)?{known_name}(_\w+|\d+)?", name) for known_name in embedded_names):
        return None
    normalized_name = _normalize_name(name)
    candidates = {
        _normalize_name(known_name): correct for known_name, correct in correct_names.items()
    }
    if normalized_name in candidates:
        return candidates[normalized_name]
    for candidate, correct_name in candidates.items():
        if _differs_by_one_edit(normalized_name, candidate) or (
            len(candidate) >= _MIN_LENGTH_FOR_SIMILARITY
            and SequenceMatcher(None, normalized_name, candidate).ratio() >= _MIN_SIMILARITY
        ):
            return correct_name
    # A typo in the suffix escapes normalization.
    similar_names = (
        known_name for known_name in correct_names if _differs_by_one_edit(name.upper(), known_name)
    )
    return next((correct_names[known_name] for known_name in similar_names), None)


def _normalize_name(name: str) -> str:
    """Ignore case, underscores, and the choice among the suffixes API_KEY, KEY and TOKEN."""
    return re.sub(r"(API)?(KEY|TOKEN)$", "KEY", name.upper().replace("_", ""))


def _differs_by_one_edit(first: str, second: str) -> bool:
    """An edit inserts, deletes or replaces one character, or transposes two adjacent ones."""
    while first and first[:1] == second[:1]:
        first, second = first[1:], second[1:]
    return (
        first[1:] in (second, second[1:])
        or first == second[1:]
        or first == second[1:2] + second[:1] + second[2:]
    )
