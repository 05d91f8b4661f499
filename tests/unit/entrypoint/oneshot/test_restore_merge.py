"""Merging a backup's stores with the revocations made since, on directories."""

import json
import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from clide.lib.auth import revocation_log, tokens, users
from clide.runtime import paths
from clide.services.chat.bridge.store import ChatStore
from clide.services.chat.platform import Principal
from entrypoint.common import files
from entrypoint.control_cli import access
from entrypoint.oneshot.restore.merge import AccessReport, merge_store
from entrypoint.oneshot.restore.steps import were_keys_rotated
from entrypoint.oneshot.restore.stores import CHAT_STORES, ROOT_STORES
from entrypoint.provision import grants
from entrypoint.provision.grants import Grant

# As the first release wrote them, with no revocation log.
VERSION_1_FILES = {
    "grants.json": '{"version": 1, "grants": [{"entry": "a.test", "expires": null},'
    ' {"entry": "!b.test", "expires": null}]}',
    "access/tokens.json": '{"version":1,"records":{"ci":{"sha256":"ab12","created":1.5,'
    '"expires":null,"role":"viewer"}}}',
    "access/users.json": '{"version":1,"records":{"ann":{"id":"0a","role":"operator",'
    '"salt":"AAAA","scrypt":"AAAA","revision":"0b"}}}',
}


class StateVolume:
    def __init__(self, directory):
        self.root, self._directory = directory / "state", directory
        for name in ("access", "relay-access", "chat"):
            (self.root / name).mkdir(parents=True)

    def create_backup(self, name="backup"):
        return shutil.copytree(self.root, self._directory / name)

    def restore_backup(self, backup_root):
        report, staging_root = AccessReport(), self._directory / "staging"
        shutil.copytree(backup_root, staging_root)
        for store in (*ROOT_STORES, *CHAT_STORES):
            merge_store(store, self.root, staging_root, report)
        shutil.rmtree(self.root)
        staging_root.rename(self.root)
        return report


@pytest.fixture
def state(tmp_path, monkeypatch):
    volume = StateVolume(tmp_path)
    monkeypatch.setattr(files, "write_file", lambda path, text, **_: path.write_text(text))
    monkeypatch.setattr(paths, "ACCESS", volume.root / "access")
    monkeypatch.setattr(paths, "GRANTS", volume.root / "grants.json")
    return volume


def add_token(name):
    access.run_token_command(["add", name, "operator", "0"])


def get_token_names():
    return sorted(tokens.open_token_store(paths.ACCESS).read_records())


def save_user(user):
    with access.edit_records(users.open_user_store(paths.ACCESS)) as records:
        records["ann"] = user


def test_version_1_stores_are_restored_unchanged_and_listed(state):
    backup_root = state.create_backup()
    for name, text in VERSION_1_FILES.items():
        (backup_root / name).write_text(text)
    report = state.restore_backup(backup_root)
    assert report == AccessReport(revived=["user ann", "token ci", "grant a.test"])
    assert {name: (state.root / name).read_text() for name in VERSION_1_FILES} == VERSION_1_FILES
    assert grants.read_grants() == [Grant("a.test", None), Grant("!b.test", None)]
    assert (get_token_names(), list(users.open_user_store(paths.ACCESS).read_records())) == (
        ["ci"],
        ["ann"],
    )


def test_revocation_outlasts_restores_of_several_backups(state):
    first_backup = state.create_backup("first")
    add_token("revoked")
    add_token("kept")
    second_backup = state.create_backup("second")
    access.run_token_command(["revoke", "revoked"])
    assert state.restore_backup(first_backup) == AccessReport(lost=["token kept"])
    report = state.restore_backup(second_backup)
    assert report == AccessReport(still_revoked=["token revoked"], revived=["token kept"])
    state.restore_backup(second_backup)
    assert get_token_names() == ["kept"]


def test_old_secret_of_a_reissued_token_stays_revoked(state):
    add_token("ci")
    backup_root = state.create_backup()
    access.run_token_command(["revoke", "ci"])
    add_token("ci")
    assert state.restore_backup(backup_root) == AccessReport(["token ci"], [], ["token ci"])
    assert get_token_names() == []


@pytest.mark.parametrize("roles", [("operator", "viewer"), ("viewer", "operator")])
def test_user_keeps_the_new_password_and_the_lesser_role(state, roles):
    save_user(user := users.User.from_password("old", roles[0]))
    backup_root = state.create_backup()
    save_user(user.replace_password("new").replace_role(roles[1]))
    assert state.restore_backup(backup_root).still_revoked == ["user ann"]
    restored_user = users.open_user_store(paths.ACCESS).read_records()["ann"]
    assert (restored_user.verify_password("new"), restored_user.role) == (True, "viewer")


def test_damaged_store_is_restored_without_its_revoked_records(state):
    add_token("revoked")
    add_token("kept")
    backup_root = state.create_backup()
    access.run_token_command(["revoke", "revoked"])
    tokens.open_token_store(paths.ACCESS).path.write_text("{")
    assert state.restore_backup(backup_root).revived == ["token kept"]
    assert get_token_names() == ["kept"]


def test_grants_are_never_wider_than_after_their_revocation(state):
    expiry = time.time() + 3600
    grants.write_grants([Grant("regranted.test", None)])
    grants.write_grants([])
    grants.write_grants(
        [Grant(f"{name}.test", None) for name in ("regranted", "revoked", "shortened")]
    )
    backup_root = state.create_backup()
    expected = [
        Grant("!github.com", None),
        Grant("regranted.test", None),
        Grant("shortened.test", expiry),
    ]
    grants.write_grants(expected)
    assert state.restore_backup(backup_root).revived == []
    assert grants.read_grants() == expected


@pytest.mark.anyio
async def test_removed_chat_access_stays_removed(state):
    database_path = state.root / "chat/slack.sqlite"
    chat_store = ChatStore(database_path)
    await chat_store.add_acl_entries([Principal("user", "U1"), Principal("channel", "C1")], "U0")
    backup_root = state.create_backup()
    await chat_store.remove_acl_entries([Principal("channel", "C1")])
    await chat_store.close()
    assert state.restore_backup(backup_root) == AccessReport(["Slack access for channel:C1"])
    with closing(sqlite3.connect(database_path)) as database:
        assert database.execute("SELECT kind, id FROM acl").fetchall() == [("user", "U1")]


def test_torn_log_line_does_not_hide_the_next_revocation(tmp_path):
    store_path = tmp_path / "tokens.json"
    revocation_log.get_log_path(store_path).write_text(json.dumps(["torn", "1"])[:-3])
    revocation_log.record_revocations(store_path, ["whole"])
    assert [item.identifier for item in revocation_log.read_revocations(store_path)] == ["whole"]


@pytest.mark.parametrize(
    ("backup_time", "key_time", "expected"),
    [(200, 300, True), (200, 150, False), (50, 150, False)],
    ids=["rotated", "key-predates-backup", "new-machine"],
)
def test_key_rotation_differs_from_a_new_machine(
    install_fake_command, tmp_path, backup_time, key_time, expected
):
    install_fake_command("stat", "echo 100.0")  # The volume's birth time.
    (key_path := tmp_path / "key").touch()
    os.utime(key_path, (key_time, key_time))
    assert were_keys_rotated(tmp_path, [key_path], backup_time) == expected


def test_promotion_and_lifted_denial_are_listed_as_lost(state):
    save_user(user := users.User.from_password("old", "viewer"))
    grants.write_grants([Grant("!a.test", None)])
    backup_root = state.create_backup()
    save_user(user.replace_role("operator"))
    grants.write_grants([])
    assert state.restore_backup(backup_root).lost == ["user ann", "the removal of grant !a.test"]
