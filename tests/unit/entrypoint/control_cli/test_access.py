"""`clide-control user` and `token`, and login changes, on files in a temporary directory."""

import io

import pytest

from clide.lib.auth import tokens, users
from clide.lib.portal_config import Login, PortalConfig
from clide.runtime import paths
from clide.util.config_json import encode_config
from clide.util.errors import ConflictError, LimitExceededError
from entrypoint.control_cli import access
from entrypoint.provision import login

FIRST_PASSWORD, SECOND_PASSWORD = "0f3a9c1e77b2d4", "b81d5e02c6f9a3"


@pytest.fixture(autouse=True)
def _box_files(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fchown", lambda *_: None)
    monkeypatch.setattr(paths, "ACCESS", tmp_path)
    for name in ("CHANGED_LOGIN", "PORTAL_CONFIG", "LAST_EDIT"):
        monkeypatch.setattr(paths, name, tmp_path / name)
    write_portal_config(Login.from_password("root", FIRST_PASSWORD))


@pytest.fixture
def run_user_command(monkeypatch):
    def run_command(*arguments):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SECOND_PASSWORD.encode())))
        return access.run_user_command(list(arguments))

    return run_command


def write_portal_config(owner):
    paths.PORTAL_CONFIG.write_text(
        encode_config(PortalConfig(owner, "", (), "", 0, *[""] * 4, 1, ""))
    )


def change_login(name, password):
    if login_json := login.parse_changed_login({"TTYD_USER": name, "TTYD_PASS": password}):
        login.write_login(login_json)


def test_new_password_and_role_keep_the_user_and_adding_again_does_not(run_user_command):
    def get_id_after(*arguments):
        run_user_command(*arguments)
        return users.open_user_store(paths.ACCESS).read_records()["ann"].id

    first_id = get_id_after("add", "ann", "operator")
    assert get_id_after("passwd", "ann") == get_id_after("role", "ann", "viewer") == first_id
    run_user_command("remove", "ann")
    assert get_id_after("add", "ann", "operator") != first_id


def test_name_must_differ_by_more_than_case(run_user_command):
    run_user_command("add", "ann", "viewer")
    access.run_token_command(["add", "ci", "viewer", "0"])
    for name in ("Ann", "ROOT"):
        with pytest.raises(ConflictError, match="would be mistaken"):
            run_user_command("add", name, "viewer")
    with pytest.raises(ConflictError, match="would be mistaken"):
        access.run_token_command(["add", "CI", "viewer", "0"])


def test_user_and_token_counts_are_limited_to_1000(run_user_command):
    run_user_command("add", "ann", "viewer")
    access.run_token_command(["add", "ann", "viewer", "0"])
    for store, add_record in (
        (users.open_user_store(paths.ACCESS), lambda name: run_user_command("add", name, "viewer")),
        (
            tokens.open_token_store(paths.ACCESS),
            lambda name: access.run_token_command(["add", name, "viewer", "0"]),
        ),
    ):
        record = store.read_records()["ann"]
        store.path.write_text(store.encode_records({f"n{number}": record for number in range(999)}))
        add_record("last")
        with pytest.raises(LimitExceededError, match=r"^There are already 1000 \w+\. Drop one"):
            add_record("more")
        assert len(store.read_records()) == 1000
    assert run_user_command("role", "last", "operator")


def test_user_commands_reject_the_ttyd_user_name(run_user_command, caplog):
    run_user_command("add", "ann", "operator")
    change_login("ann", FIRST_PASSWORD)
    assert "shadows the named user" in caplog.text
    for arguments in (("passwd", "ann"), ("role", "ann", "viewer")):
        with pytest.raises(ConflictError, match=r"Edit that login in \.env"):
            run_user_command(*arguments)
    run_user_command("remove", "ann")
    with pytest.raises(ConflictError, match="is TTYD_USER"):
        run_user_command("remove", "ann")


def test_adding_login_to_no_auth_box_warns_about_restart(caplog):
    write_portal_config(None)
    change_login("root", FIRST_PASSWORD)
    assert login.get_active_login() is None
    assert "still has no login" in caplog.text
