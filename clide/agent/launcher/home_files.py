"""Updates the settings, login and instructions files in the agent's home directory."""

import json
import os
import re
from contextlib import suppress
from itertools import count, takewhile
from typing import Any

from clide.util.atomic_files import write_atomically


def read_file(path: str) -> bytes:
    """Return empty content if `path` does not exist."""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read()
    return b""


def replace_file(path: str, content: bytes) -> None:
    """Write atomically, preserving the file's mode and any symlink to it."""
    target = os.path.realpath(path)
    if target != os.path.abspath(path) and not target.startswith(os.path.expanduser("~/")):
        raise OSError(0, "A symlink points outside the home directory")
    os.makedirs(os.path.dirname(target), 0o700, exist_ok=True)
    mode = os.stat(target).st_mode & 0o7777 if os.path.exists(target) else 0o600
    write_atomically(target, content, mode, ignore_umask=True)


_BLOCK_START = (
    b"<!-- clide: this block is rewritten at each start. Write your own text outside it. -->\n"
)
_BLOCK_END = b"<!-- clide: end -->\n"
# No nested start marker, or a block without its end marker would consume the user's text.
_BLOCK_PATTERN = re.compile(
    b"%s(?:(?!%s).)*?%s" % tuple(map(re.escape, (_BLOCK_START, _BLOCK_START, _BLOCK_END))),
    re.DOTALL,
)


def remove_box_block(content: bytes) -> bytes:
    return _BLOCK_PATTERN.sub(b"", content)


def update_instructions(path: str, text: bytes) -> None:
    """Keep `text` in a marked block of an agent's global instructions file."""
    current_content = read_file(path)
    block = _BLOCK_START + text.rstrip() + b"\n" + _BLOCK_END
    new_content, match_count = _BLOCK_PATTERN.subn(lambda _: block, current_content, count=1)
    if not match_count:
        new_content = current_content + b"\n\n" * bool(current_content) + block
    if new_content != current_content:
        replace_file(path, new_content)


_PLACEHOLDER_MARKER = b'"written_by": "clide"'


def write_placeholder_login(path: str, login: dict[str, Any]) -> None:
    """For an agent that reads its key only from its login file.

    The gateway would deny the user's login while the provider is brokered, so that file is saved
    with a numbered suffix until CLIDE_OWN_LOGIN names the provider.
    """
    current_content = read_file(path)
    new_content = json.dumps(login | {"written_by": "clide"}).encode()
    if current_content and _PLACEHOLDER_MARKER not in current_content:
        os.rename(path, f"{path}.own-{len(_list_saved_logins(path)) + 1}")
    if current_content != new_content:
        replace_file(path, new_content)


def restore_own_login(path: str) -> None:
    if _PLACEHOLDER_MARKER in read_file(path):
        if saved_paths := _list_saved_logins(path):
            os.replace(saved_paths[-1], path)
        else:
            os.unlink(path)


def _list_saved_logins(path: str) -> list[str]:
    return list(takewhile(os.path.lexists, (f"{path}.own-{number}" for number in count(1))))


def seed_settings(path: str, defaults: dict[str, Any]) -> None:
    """Answer an agent's first-run prompts in its JSON settings, keeping the user's values."""
    try:
        current = json.loads(read_file(path) or b"{}")
    except ValueError:
        return  # Comments would be lost, and the agent reports an invalid file itself.
    if (merged := _merge_defaults(current, defaults)) != current:
        replace_file(path, json.dumps(merged, indent=2).encode() + b"\n")


def _merge_defaults(current: Any, defaults: Any) -> Any:
    if isinstance(current, dict) and isinstance(defaults, dict):
        return current | {
            key: _merge_defaults(current.get(key, default), default)
            for key, default in defaults.items()
        }
    if isinstance(current, list) and isinstance(defaults, list):
        return current + [item for item in defaults if item not in current]
    return current
