"""The box's side of `clide user` and `clide token`. Only root writes these files."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast, get_args

from clide.lib.auth import tokens, users
from clide.lib.auth.revocation_log import record_revocations
from clide.lib.auth.store import Record, RecordStore, validate_name
from clide.lib.auth.users import Role
from clide.lib.portal_config import Login
from clide.runtime import paths
from clide.util.errors import (
    ConflictError,
    InvalidInputError,
    InvalidSettingsError,
    LimitExceededError,
    NotFoundError,
    StorageError,
    quote_text,
)
from clide.util.locks import acquire_lock
from entrypoint.common import files
from entrypoint.provision import login
from firewall.common import layout

Credential = TypeVar("Credential", bound=users.User | tokens.BearerToken)

MAX_RECORD_COUNT = 1000
_MAX_INPUT_BYTES = 8192
_USAGE = (
    "Use user list, user add NAME ROLE, user passwd NAME, user role NAME ROLE, user remove NAME,"
    " token list, token add NAME ROLE SECONDS or token revoke NAME."
)


def run_user_command(arguments: list[str]) -> dict[str, Any]:
    store = users.open_user_store(paths.ACCESS)
    if arguments == ["list"]:
        return {
            "users": [{"name": n, "role": u.role} for n, u in sorted(store.read_records().items())]
        }
    # Read before acquiring the lock, since a pipe can block indefinitely.
    password = _read_password() if arguments[:1] in (["add"], ["passwd"]) else ""
    owner = login.get_active_login()
    with edit_records(store) as records:
        match arguments:
            # A named user whose name TTYD_USER has since taken can only be removed.
            case [verb, name, *_] if (
                owner and name == owner.user and not (verb == "remove" and name in records)
            ):
                raise ConflictError(
                    f"{quote_text(name)} is TTYD_USER."
                    " Edit that login in .env, or give another name."
                )
            case ["add", name, role]:
                _require_available_user_name(name, owner)
                _require_new_name(records, name, "user", "Change it with `clide user passwd`")
                user = records[name] = users.User.from_password(password, _parse_role(role))
            case ["passwd", name]:
                user = records[name] = _get_record(records, name, "user").replace_password(password)
            case ["role", name, role]:
                user = records[name] = _get_record(records, name, "user").replace_role(
                    _parse_role(role)
                )
            case ["remove", name]:
                user = _get_record(records, name, "user")
                del records[name]
            case _:
                raise InvalidInputError(_USAGE)
    return {"name": name, "role": user.role}


def run_token_command(arguments: list[str]) -> dict[str, Any]:
    store = tokens.open_token_store(paths.ACCESS)
    match arguments:
        case ["list"]:
            return {
                "tokens": [_describe_token(*item) for item in sorted(store.read_records().items())]
            }
        case ["add", name, role, seconds] if seconds.isascii() and seconds.isdigit():
            secret, token = tokens.create_token(_parse_role(role), time.time(), int(seconds))
            with edit_records(store) as records:
                _require_new_name(records, name, "token", "Revoke it first")
                records[name] = token
            return {**_describe_token(name, token), "token": secret}
        case ["revoke", name]:
            with edit_records(store) as records:
                token = _get_record(records, name, "token")
                del records[name]
            return _describe_token(name, token)
    raise InvalidInputError(_USAGE)


@contextmanager
def edit_records(
    store: RecordStore[Credential], reader_gid: int = layout.PORTAL_UID
) -> Iterator[dict[str, Credential]]:
    try:
        with acquire_lock(store.path.parent):
            old_records = store.read_records()
            records = dict(old_records)
            yield records
            revoked_ids = (old.id for name, old in old_records.items() if records.get(name) != old)
            record_revocations(store.path, revoked_ids)
            text = store.encode_records(records)
            files.write_file(store.path, text, mode=0o640, group=reader_gid, durable=True)
    except OSError as error:
        raise StorageError(
            f"{store.path} cannot be saved ({error.strerror}). Free some space, and try again."
        ) from None


def _read_password() -> str:
    from clide.settings.terminal_access import find_password_weakness  # It loads pydantic.

    password = sys.stdin.buffer.read(_MAX_INPUT_BYTES).decode(errors="surrogateescape")
    if weakness := find_password_weakness(password):
        raise InvalidInputError(
            f"That password {weakness}. Try what `openssl rand -hex 16` prints."
        )
    return password


def _parse_role(text: str) -> Role:
    if text not in get_args(Role):
        raise InvalidInputError(f"{quote_text(text)} is not a role. Write operator or viewer.")
    return cast(Role, text)


def _require_available_user_name(name: str, owner: Login | None) -> None:
    if owner is None:
        raise InvalidSettingsError(
            "The box has no login, so it cannot have named users. Remove TTYD_NO_AUTH first."
        )
    _require_distinct_name(name, [owner.user])


def _require_distinct_name(name: str, existing_names: Iterable[str]) -> None:
    for other in existing_names:
        if other.casefold() == name.casefold():
            raise ConflictError(
                f"{quote_text(name)} would be mistaken for {quote_text(other)}."
                " Choose another name."
            )


def _require_new_name(records: dict[str, Record], name: str, kind: str, fix: str) -> None:
    if validate_name(name) in records:
        raise ConflictError(
            f"There is already a {kind} {quote_text(name)}. {fix}, or choose another name."
        )
    _require_distinct_name(name, records)
    if len(records) >= MAX_RECORD_COUNT:
        raise LimitExceededError(
            f"There are already {MAX_RECORD_COUNT} {kind}s. Drop one that is not in use."
        )


def _get_record(records: dict[str, Record], name: str, kind: str) -> Record:
    if name not in records:
        raise NotFoundError(
            f"There is no {kind} {quote_text(name)}. `clide {kind} list` shows them."
        )
    return records[name]


def _describe_token(name: str, token: tokens.Token) -> dict[str, Any]:
    return {"name": name, "role": token.role, "created": token.created, "expires": token.expires}
