"""Parses a .env file in the forms that editors save, and rejects an ambiguous one."""

import io
import re

from dotenv.parser import Binding, parse_stream

from clide.settings.references import contains_reference, describe_reference
from clide.util.errors import InvalidSettingsError

MAX_FILE_BYTES = 1 << 20
SECRET_NAME = re.compile(r".*_(PASS|PASSWORD|KEY|TOKEN|SECRET)")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def parse_env_file(content: bytes) -> dict[str, str]:
    """Return the variables in `content`. `$` is literal. No error message includes a value."""
    if len(content) > MAX_FILE_BYTES:
        raise InvalidSettingsError(".env is larger than 1 MiB. Remove what is not a setting.")
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InvalidSettingsError(".env is not UTF-8 text. Save it again as UTF-8.")
    values: dict[str, str] = {}
    lines: dict[str, int] = {}
    single_quoted_names = set()
    for binding in parse_stream(io.StringIO(text)):
        if binding.key is None and not binding.error:
            continue
        line = _get_line_number(binding)
        if binding.key is None or binding.value is None or not _NAME.fullmatch(binding.key):
            raise InvalidSettingsError(
                f".env, line {line}: {_describe_syntax_error(binding, list(values))}"
            )
        name, value = binding.key, _get_value(binding.value, binding.original.string)
        if SECRET_NAME.fullmatch(name):
            _require_verbatim_value(name, value, binding.original.string, line)
        if values.get(name, "") not in ("", value):
            raise InvalidSettingsError(
                f".env, line {line}: {name} is already set on line {lines[name]}."
                " Keep one of the two."
            )
        values[name], lines[name] = value, line
        if binding.original.string.partition("=")[2].lstrip().startswith("'"):
            single_quoted_names.add(name)
    # Only here is the quoting known, which is how a passed variable asks for a literal `${`.
    for name in values.get("CLIDE_PASS_ENV", "").replace(",", " ").split():
        if name not in single_quoted_names and contains_reference(values.get(name, "")):
            raise InvalidSettingsError(
                f".env, line {lines[name]}: {describe_reference(name)},"
                " or put it in single quotes to pass it unchanged."
            )
    return values


def _get_line_number(binding: Binding) -> int:
    text = binding.original.string
    return binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")


def _get_value(parsed: str, source: str) -> str:
    # `NAME=  # comment` is an empty setting, although the parser returns the comment.
    return "" if re.match(r"[^=]*=[ \t]+#", source) else parsed


def _describe_syntax_error(binding: Binding, earlier_names: list[str]) -> str:
    if assignment := re.match(rf"\s*(?:export\s+)?({_NAME.pattern})\s*=", binding.original.string):
        name = assignment[1]
        return f"the quotes of {name} do not pair up. Write {name}='value'."
    if earlier_names:
        return (
            f"this is not NAME=value. If it continues {earlier_names[-1]},"
            " put that whole value in single quotes."
        )
    return "this is not NAME=value. Correct the line, or start it with #."


def _require_verbatim_value(name: str, value: str, source: str, line: int) -> None:
    raw_value = source.partition("=")[2].strip()
    if not value or raw_value == value:
        return
    if raw_value[0] not in "'\"":
        raise InvalidSettingsError(
            f".env, line {line}: the # after {name} could be part of it or start a comment."
            " Put the value in single quotes."
        )
    if not raw_value.startswith(raw_value[0] + value + raw_value[0]):
        raise InvalidSettingsError(
            f".env, line {line}: a backslash in {name} could be a character or an escape."
            " Write the value without quotes, or choose one with no backslash."
        )
