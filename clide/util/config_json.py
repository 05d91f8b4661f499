"""Encodes the configuration that one process writes for another, as JSON with a version.

A configuration is a dataclass or has `_asdict`, so that writing it needs no msgspec.
"""

import json
from typing import Any, TypeVar

VERSION = 1

Config = TypeVar("Config")


def encode_config(config: Any, key: str | None = None) -> str:
    """The fields go next to "version", or in an object under `key`."""
    if hasattr(config, "_asdict"):
        fields = config._asdict()
    else:
        from dataclasses import asdict  # Its imports would add over 1 MB to the watchdog.

        fields = asdict(config)
    return json.dumps({"version": VERSION, **({key: fields} if key else fields)})


def decode_config(text: str, config_type: type[Config]) -> Config:
    """Return the dataclass. Raise ValueError if the version or the type of a field is wrong."""
    import msgspec

    try:
        return msgspec.convert(decode_fields(text), config_type)
    except msgspec.ValidationError as error:
        raise ValueError(f"invalid {config_type.__name__}: {error}") from None


def decode_fields(text: str, key: str | None = None) -> dict[str, Any]:
    """Check only the version, for processes whose start time or memory rules out msgspec."""
    document = json.loads(text)
    if (version := document.pop("version", None)) != VERSION:
        raise ValueError(f"the configuration has version {version}, not {VERSION}")
    return dict(document[key] if key else document)
