"""Access that was revoked after a backup stays revoked when that backup is restored."""

import httpx
import pytest

from clide.host.verify.waiting import wait_until
from tests.lab import server
from tests.lab.chat import OWNERS, TOKENS, FakeChatClient
from tests.lab.server import require_cli_output

OLD_PASSWORD, NEW_PASSWORD = "first-Long-phrase-41", "second-Long-phrase-42"
SETTINGS = {
    "CLIDE_RELAY_SERVE": "true",
    "BOT_OWNER_IDS": OWNERS["slack"],
    **{name: token for name, token in TOKENS.items() if name.startswith("SLACK")},
}
READ_BOX_CA = "cat /var/lib/clide/authority/*.pem"
CADDY_ROOT = "/data/caddy/pki/authorities/local/root.crt"


def get_status_code(box, path="", *, token=None, auth=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.get(box.url + path, headers=headers, auth=auth).status_code


def run_acl_command(chat, expected_reply, **arguments):
    chat.mark_position()
    chat.send_command("owner", "general", "acl", **arguments)
    return chat.wait_for_post(expected_reply)["text"]


def read_caddy_root(box):
    caddy = box.get_container("caddy")
    wait_until(lambda: caddy.exec_run(["test", "-s", CADDY_ROOT]).exit_code == 0)
    return caddy.exec_run(["cat", CADDY_ROOT]).output


@pytest.mark.slow
def test_revocations_survive_restore(lab, start_box, tmp_path):
    box, backup_path = start_box(SETTINGS), str(tmp_path / "box.zip")
    tokens = {name: require_cli_output(box, "token", "add", name) for name in ("kept", "revoked")}
    relay_tokens = {name: require_cli_output(box, "relay", "token", "add", name) for name in tokens}
    for name in ("removed", "changed"):
        require_cli_output(box, "user", "add", name, input=OLD_PASSWORD)
    for host in ("allowed.test", "a.wild.test"):
        require_cli_output(box, "allow", host, "--for", "1h")
    chat = FakeChatClient(lab.directory / "slack.sock").wait_until_connected()
    run_acl_command(chat, "Added", action="add", who="user:U0000KEPT user:U0REVOKED")
    require_cli_output(box, "backup", backup_path)

    require_cli_output(box, "token", "revoke", "revoked")
    require_cli_output(box, "relay", "token", "revoke", "revoked")
    require_cli_output(box, "user", "remove", "removed")
    require_cli_output(box, "user", "passwd", "changed", input=NEW_PASSWORD)
    require_cli_output(box, "deny", "a.wild.test")
    run_acl_command(chat, "Removed", action="remove", who="user:U0REVOKED")
    # A missing file is not a revocation, so its token is restored, and the prompt reports that.
    box.run_as_root("rm /var/lib/clide/access/tokens.json")

    prompt = box.run_cli("restore", backup_path).stderr
    login_count = chat.get_state()["logins"]
    require_cli_output(box, "restore", backup_path, "--yes")
    assert {
        "tokens": [get_status_code(box, "api/panel", token=token) for token in tokens.values()],
        "relay tokens": [
            get_status_code(box, "api/relay/channels", token=token)
            for token in relay_tokens.values()
        ],
        "removed user": get_status_code(box, auth=("removed", OLD_PASSWORD)),
        "passwords": [
            get_status_code(box, auth=("changed", password))
            for password in (NEW_PASSWORD, OLD_PASSWORD)
        ],
        "grants": [
            box.run_as_agent(f"curl -sfm5 https://{host}").succeeded
            for host in ("allowed.test", "a.wild.test")
        ],
    } == {
        "tokens": [200, 401],
        "relay tokens": [200, 401],
        "removed user": 401,
        "passwords": [200, 401],
        "grants": [True, False],
    }
    wait_until(lambda: chat.get_state()["logins"] > login_count, timeout_seconds=60)
    acl_listing = run_acl_command(chat.wait_until_connected(), "Owners", action="list")
    assert ("U0000KEPT" in acl_listing, "U0REVOKED" in acl_listing) == (True, False)
    assert "would grant access again:\n  token kept\nclide:" in prompt


@pytest.mark.slow
def test_rotated_keys_survive_restore(create_box, tmp_path):
    box, backup_path = (
        server.publish_port(create_box(server.OVERLAY_SETTINGS)).up(),
        str(tmp_path / "box.zip"),
    )
    old_keys = box.run_as_root(READ_BOX_CA).stdout, read_caddy_root(box)
    require_cli_output(box, "backup", backup_path)
    box.run_as_root("rm /var/lib/clide/authority/authority-v1.pem")
    box.get_container("caddy").exec_run(["rm", "-rf", "/data/caddy"])
    require_cli_output(box, "down")
    require_cli_output(box, "up")
    new_keys = box.run_as_root(READ_BOX_CA).stdout, read_caddy_root(box)
    assert not set(old_keys) & set(new_keys)
    require_cli_output(box, "restore", backup_path, "--yes")
    assert (box.run_as_root(READ_BOX_CA).stdout, read_caddy_root(box)) == new_keys
