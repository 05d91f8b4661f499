from pathlib import Path

import pytest

from clide.lib.auth import token_format, tokens, users
from clide.lib.auth.store import validate_name
from clide.util.errors import InvalidInputError, StorageError


@pytest.mark.parametrize(
    "file_content",
    [
        b"",
        b"\xff",
        b"[]",
        b'{"version": 2, "records": {}}',
        b'{"version": 1, "records": {"a": {"role": "root", "sha256": "", "created": 0}}}',
    ],
)
def test_corrupt_file_has_no_records_and_raises_a_one_line_error(
    tmp_path: Path, file_content: bytes
) -> None:
    store = tokens.open_token_store(tmp_path)
    store.path.write_bytes(file_content)
    assert store.get_cached_records() == {}
    with pytest.raises(StorageError, match=r"^[^\n]*tokens\.json is corrupt[^\n]*$"):
        store.read_records()


def test_token_is_stored_as_a_hash_and_found_until_it_expires(tmp_path: Path) -> None:
    secret, token = tokens.create_token("viewer", now=100, lifetime_seconds=60)
    store = tokens.open_token_store(tmp_path)
    store.path.write_text(store.encode_records({"ci": token}))
    assert secret.removeprefix(token_format.TOKEN_PREFIX) not in store.path.read_text()
    assert tokens.find_token(store.get_cached_records(), secret, now=159) == ("ci", token)
    assert tokens.find_token(store.get_cached_records(), secret, now=160) is None
    assert tokens.find_token(store.get_cached_records(), token.sha256, now=100) is None


def test_password_is_salted_and_matches_however_its_accent_was_composed(tmp_path: Path) -> None:
    store = users.open_user_store(tmp_path)
    records = {
        name: users.User.from_password("caf\u00e9 noir", "viewer") for name in ("ann", "bob")
    }
    store.path.write_text(store.encode_records(records))
    ann, bob = store.read_records().values()
    assert ann.scrypt != bob.scrypt
    assert (ann.verify_password("cafe\u0301 noir"), ann.verify_password("cafe noir")) == (
        True,
        False,
    )
    assert not users.DUMMY_USER.verify_password("")


@pytest.mark.parametrize("name", ["", "token:ci", "a b", "-a", "a\n", "é", "a" * 65, "../a"])
def test_ambiguous_name_is_rejected(name: str) -> None:
    with pytest.raises(InvalidInputError, match="Invalid name"):
        validate_name(name)


def test_path_below_a_file_is_not_reported_as_corrupt(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match=r"Cannot read .* \(Not a directory\)"):
        tokens.open_token_store(tmp_path / "file").read_records()
