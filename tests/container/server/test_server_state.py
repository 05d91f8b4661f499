"""DEPLOY.md's backup, restore, rotations and upgrade."""

import io
import json
import ssl
import stat
import subprocess
import zipfile

import httpx
import pytest

from clide.host.verify.waiting import wait_until
from clide.lib.auth import token_format
from clide.runtime import paths
from scripts.lab_images import BOX_IMAGE, CADDY_IMAGE
from tests.lab import probes, server, terminal
from tests.lab.chat import OWNERS, TOKENS, FakeChatClient
from tests.lab.env_file import edit_env_file
from tests.lab.hosted_relay import RelayClient
from tests.lab.server import require_cli_output

pytestmark = pytest.mark.slow

SLACK = {name: token for name, token in TOKENS.items() if name.startswith("SLACK")}
SETTINGS = server.OVERLAY_SETTINGS | {
    "ANTHROPIC_API_KEY": "sk-ant-api03-canary",
    "CLIDE_RELAY_SERVE": "true",
    "BOT_OWNER_IDS": OWNERS["slack"],
}
LOGIN = ("ann", "first-Long-phrase-41")
CADDY_ROOT = "/data/caddy/pki/authorities/local/root.crt"
READ_BOX_CA = "cat /var/lib/clide/authority/*.pem"
POPULATE_HOME = r"""
    mkdir -p ~/kept/locked && cd ~/kept && echo secret > private && chmod 600 private
    echo x > locked/inside && chmod 500 locked && ln private hard && echo odd > $'-caf\351\n'
    ln -s /var/lib/clide/authority to-state && ln -s /etc to-etc && ln -s ../../.. up
    mkfifo pipe && truncate -s 100G sparse
    python3 -c "import socket; socket.socket(socket.AF_UNIX).bind('../socket')"
    mkdir ~/deep && cd ~/deep && for _ in {1..25}; do
        mkdir "$(printf %0200d 0)" && cd 0*; done; true
"""
HOME_LISTING = r"""cd ~/kept && cat private locked/inside
    find . ! -type d -printf '%p %M %n %s %T@ %l\n' -o -printf '%p %M\n' | sort
    find . ! -uid "$(id -u)" -o ! -gid "$(id -g)"
"""
STATE_LISTING = "cd /var/lib/clide && stat -c '%n %A %u:%g' * access/* authority/* audit/*"
READ_ROOMS = f"""import sqlite3
db = sqlite3.connect('{paths.CHAT_STATE}/slack.sqlite')
print(db.execute('PRAGMA integrity_check').fetchall(), db.execute('SELECT * FROM rooms').fetchall())
"""


def read_caddy_root(box):
    caddy = box.get_container("caddy")
    wait_until(lambda: caddy.exec_run(["test", "-s", CADDY_ROOT]).exit_code == 0)
    return caddy.exec_run(["cat", CADDY_ROOT]).output.decode()


def get_status_code(box, path="", token=None, **options):
    headers = {"Authorization": f"Bearer {token}"} if token else options.pop("headers", {})
    transport = httpx.HTTPTransport(verify=False, retries=5)
    with httpx.Client(transport=transport) as client:
        return client.get(box.url + path, headers=headers, **options).status_code


class SeededState:
    """Creates state of every kind in a box, and later asserts that it is intact."""

    def __init__(self, lab, box):
        self.root = read_caddy_root(box)
        require_cli_output(box, "user", "add", LOGIN[0], input=LOGIN[1])
        self.token = require_cli_output(box, "token", "add", "ci")
        require_cli_output(box, "allow", "allowed.test", "--for", "1h")
        assert box.run_as_agent(f"echo first > file && chmod 600 file; {POPULATE_HOME}").succeeded
        self.checkpoint = json.loads(require_cli_output(box, "checkpoints", "take", "--json"))["id"]
        member = RelayClient(box)
        member.send_message("general", "kept-message")
        self.relay_token = member.token
        chat = FakeChatClient(lab.directory / "slack.sock").wait_until_connected()
        chat.send_command("owner", "general", "new", name=box.name)
        chat.wait_for_post("This room is")
        self.audit, self.files = box.read_audit_events(), self._read_listings(box)
        assert self.audit
        assert all(self.files)
        assert "[('ok',)] [(" in self.files[-1]

    def assert_is_intact(self, box):
        assert self._read_listings(box) == self.files
        assert box.read_audit_events()[: len(self.audit)] == self.audit
        assert read_caddy_root(box) == self.root
        ssl_context = ssl.create_default_context(cadata=self.root)
        assert get_status_code(box, "api/panel", self.token) == 200
        assert httpx.get(box.url, auth=LOGIN, verify=ssl_context).status_code == 200
        messages = httpx.get(
            f"{box.url}api/relay/channels/general/messages?latest=5",
            headers={"Authorization": f"Bearer {self.relay_token}"},
            verify=ssl_context,
        )
        assert "kept-message" in messages.text
        assert box.run_as_agent("curl -sfm5 https://allowed.test").succeeded
        box.run_as_agent("echo second > file")
        require_cli_output(box, "undo", str(self.checkpoint), "--yes")
        assert box.run_as_agent("cat file; stat -c %a file").stdout == "first\n600\n"

    @staticmethod
    def _read_listings(box):
        rooms = box.run(paths.PYTHON, "-I", "-c", READ_ROOMS, user="clide-chat")
        listings = (
            box.run_as_agent(HOME_LISTING),
            box.run_as_root(STATE_LISTING),
            box.run_as_root(READ_BOX_CA),
            rooms,
        )
        return [listing.stdout for listing in listings]


def replace_zip_member(backup, name, content):
    copy = backup.with_name(f"other-{name}.zip")
    with zipfile.ZipFile(backup) as old, zipfile.ZipFile(copy, "w") as new:
        for member in old.namelist():
            new.writestr(member, content if member == name else old.read(member))
    return copy


def test_backup_restores_into_checkout_with_different_owner(lab, create_box, tmp_path):
    old, backup = server.publish_port(create_box(SETTINGS | SLACK)), tmp_path / "box.zip"
    state = SeededState(lab, old.up())
    old.run_as_agent("setsid sleep 999 >/dev/null 2>&1 &")
    assert "in an agent's workspace" in old.run_cli("backup", "workspace/box.zip").stderr
    assert "over 4,000 bytes was left out" in old.run_cli("backup", str(backup)).stderr
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert backup.stat().st_size < 10**6
    assert old.run_as_agent("pgrep -xf 'sleep 999'").succeeded
    assert old.container.attrs["State"]["Health"]["Status"] == "healthy"
    old.remove_stack()

    new = server.publish_port(create_box(SETTINGS | SLACK))
    new.workspace.mkdir()
    new.change_owner(1234, 1234, "workspace")
    new.up().run_as_agent("touch ~/newer")
    assert "Nothing was restored" in new.run_cli("restore", str(backup)).stderr
    assert new.run_as_agent("ls ~/newer").succeeded
    require_cli_output(new, "restore", str(backup), "--yes")
    assert new.run_as_agent("id -u; ls ~/newer").stdout == "1234\n"
    state.assert_is_intact(new)


def test_restore_that_fails_midway_replaces_nothing(create_box, tmp_path):
    box, backup = create_box().up(), tmp_path / "box.zip"
    box.run_compose("stop")
    require_cli_output(box, "backup", str(backup))
    box.up().run_as_agent("touch ~/newer")
    broken = replace_zip_member(backup, "caddy.tar.zst", b"not a tar" * 10**6)
    result = box.run_cli("restore", str(broken), "--yes")
    assert (result.returncode, "Nothing was replaced" in result.stderr) == (1, True), result.stderr
    assert box.up().run_as_agent("ls -A /home; ls ~/newer").stdout == "clide\n/home/clide/newer\n"


def test_upgrade_keeps_state(lab, create_box, request):
    box = server.publish_port(create_box(SETTINGS | SLACK))
    state = SeededState(lab, box.up())
    newer = {}
    for service, image in (("web", BOX_IMAGE), ("caddy", CADDY_IMAGE)):
        dockerfile = io.BytesIO(f"FROM {image}\nLABEL newer={box.name}".encode())
        built, _ = lab.docker.images.build(fileobj=dockerfile, tag=f"{image}-{box.name}", rm=True)
        request.addfinalizer(lambda tag=built.tags[0]: lab.docker.images.remove(tag, force=True))
        newer[service] = {"image": built.tags[0]}
    newer["checkpoints"] = newer["web"]
    (box.directory / "compose.newer.yaml").write_text(json.dumps({"services": newer}))
    box.write_env(COMPOSE_FILE=f"{box.env['COMPOSE_FILE']}:compose.newer.yaml")
    require_cli_output(box, "up")
    assert {box.get_container(service).labels["newer"] for service in newer} == {box.name}
    state.assert_is_intact(box)


def test_rotation_revokes_old_key_and_activates_new_key(lab, create_box):
    old_keys = {
        "ANTHROPIC_API_KEY": "sk-ant-api03-canary-old",
        "RELAY_TOKEN": token_format.generate_token(),
    }
    relay_settings = {
        "CLIDE_RELAY": "https://ported.test:8443",
        "SLACK_BOT_TOKEN": "xoxb-canary-old",
    }
    box = server.publish_port(create_box(SETTINGS | SLACK | old_keys | relay_settings)).up()
    start_time = box.container.attrs["State"]["StartedAt"]
    key, relay_token = box.run_as_agent("echo $ANTHROPIC_API_KEY $RELAY_TOKEN").stdout.split()

    def get_forwarded_header(url, name, value):
        arrived = lab.record_arrivals()
        probes.send_request(box, url, f"{name}: {value}", method="POST")
        return arrived("request", box, method="POST")[0]["headers"][name]

    provider = ("https://api.anthropic.com/v1/messages/count_tokens", "x-api-key", key)
    assert get_forwarded_header(*provider) == old_keys["ANTHROPIC_API_KEY"]
    require_cli_output(box, "login", "claude", input="sk-ant-api03-canary-new")
    assert get_forwarded_header(*provider) == "sk-ant-api03-canary-new"

    chat = FakeChatClient(lab.directory / "slack.sock")
    logins, password, session = chat.get_state()["logins"], box.password, terminal.log_in(box)
    box.password = "second-Long-phrase-42"
    new_keys = {
        "ANTHROPIC_API_KEY": "sk-ant-api03-canary-new",
        "RELAY_TOKEN": token_format.generate_token(),
    }
    edit_env_file(box, TTYD_PASS=box.password, **SLACK, **new_keys)
    wait_until(lambda: get_status_code(box, "api/panel", headers=session) == 401)
    assert get_status_code(box, auth=(box.user, password)) == 401
    assert get_status_code(box, auth=(box.user, box.password)) == 200
    wait_until(lambda: chat.get_state()["logins"] > logins, timeout_seconds=30)
    relay = ("https://ported.test:8443/mcp", "authorization", f"Bearer {relay_token}")
    assert get_forwarded_header(*relay) == f"Bearer {new_keys['RELAY_TOKEN']}"

    require_cli_output(box, "user", "add", LOGIN[0], input=LOGIN[1])
    require_cli_output(box, "user", "passwd", LOGIN[0], input=password)
    assert [get_status_code(box, auth=login) for login in (LOGIN, (LOGIN[0], password))] == [
        401,
        200,
    ]
    for command, path in ((["token"], "api/panel"), (["relay", "token"], "api/relay/channels")):
        tokens = [require_cli_output(box, *command, "add", name) for name in ("old", "new")]
        require_cli_output(box, *command, "revoke", "old")
        assert [get_status_code(box, path, token) for token in tokens] == [401, 200]
    assert box.container.attrs["State"]["StartedAt"] == start_time

    authorities = box.run_as_root(READ_BOX_CA).stdout, read_caddy_root(box)
    for line in server.read_manual_block("sh", "authority-v1.pem").splitlines():
        program, *arguments = line.split()
        if program == "clide":
            require_cli_output(box, *arguments)
        else:
            box.run_compose(*arguments[1:], stdin=subprocess.DEVNULL)
    assert box.run_as_root(READ_BOX_CA).stdout not in ("", authorities[0])
    assert read_caddy_root(box) != authorities[1]
    assert get_forwarded_header(*provider) == "sk-ant-api03-canary-new"
    assert terminal.log_in(box, ssl.create_default_context(cadata=read_caddy_root(box)))
