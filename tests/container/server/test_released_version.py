"""State stored by the released version is fully readable. That code comes from git history."""

import io
import json
import os
import subprocess
import sys
import tarfile

import httpx
import pytest

from clide.host.verify.waiting import wait_until
from scripts.lab_images import BOX_IMAGE, CA_BUNDLE, CADDY_IMAGE
from tests.lab.agents import DONE
from tests.lab.chat import OWNERS, TOKENS, FakeChatClient
from tests.lab.server import require_cli_output
from tests.paths import PROJECT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

RELEASED_COMMIT = "d8f6c86"
RELEASED_IMAGES = {BOX_IMAGE: "clide:released-test", CADDY_IMAGE: "clide-caddy:released-test"}
# Runs in the released source, so it has that version's module names.
BUILD_PROGRAM = """
import dataclasses, pathlib, sys
from clide.cli.host import base_image
from clide.cli.starting import images
recipe = images.Recipe.from_values({})
recipe = dataclasses.replace(
    recipe, base_image=base_image.ensure(recipe.base_image), extra_ca=sys.argv[1]
)
images.build("box", recipe, sys.argv[2])
images.build("caddy", recipe, sys.argv[3])
"""
SETTINGS = {
    "ANTHROPIC_API_KEY": "sk-ant-api03-canary",
    "CLIDE_RELAY_SERVE": "true",
    "BOT_OWNER_IDS": OWNERS["slack"],
    **{name: token for name, token in TOKENS.items() if name.startswith("SLACK")},
}
LOGIN = ("ann", "first-Long-phrase-41")
MESSAGES_PATH = "api/relay/channels/general/messages"
WRITE_HOOK = (
    "git init -q r && printf 'echo hook-body' > h && chmod +x h && mv h r/.git/hooks/pre-push"
)


@pytest.fixture(scope="module")
def released_source(tmp_path_factory):
    """The directory of the released source, whose images have been built."""
    directory = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "archive", RELEASED_COMMIT], cwd=PROJECT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(directory)
    command = [sys.executable, "-c", BUILD_PROGRAM, CA_BUNDLE, *RELEASED_IMAGES.values()]
    subprocess.run(command, cwd=directory, env=os.environ | {"PYTHONPATH": ""}, check=True)
    return directory


def replace_images(box, replacements):
    override_file = box.directory / "compose.override.yaml"
    text = override_file.read_text()
    for old_image, new_image in replacements:
        assert old_image in text
        text = text.replace(old_image, new_image)
    override_file.write_text(text)


def send_request(box, method, path, token, **options):
    headers = {"Authorization": f"Bearer {token}"}
    transport = httpx.HTTPTransport(retries=5)
    with httpx.Client(transport=transport, headers=headers, timeout=90) as client:
        return client.request(method, box.url + path, **options).raise_for_status().json()


class ReleasedState:
    """Stores one record of each released format, through the released version's own interfaces."""

    def __init__(self, lab, box, source):
        self._slack = FakeChatClient(lab.directory / "slack.sock")
        self._environment = box.cli_environment | {"PYTHONPATH": str(source)}
        self._box, self._room_name = box, box.name
        self.run_released_cli("user", "add", LOGIN[0], input=LOGIN[1])
        self._token = self.run_released_cli("token", "add", "ci")
        self._relay_token = self.run_released_cli("relay", "token", "add", "peer")
        self.run_released_cli("allow", "allowed.test", "--for", "1h")
        assert box.run_as_agent(f"echo first > file; echo kept > ~/note; {WRITE_HOOK}").succeeded
        (finding,) = wait_until(
            lambda: json.loads(self.run_released_cli("hooks", "--json"))["findings"]
        )
        self._finding_id = finding["id"]
        self._checkpoint_id = json.loads(self.run_released_cli("checkpoints", "take", "--json"))[
            "id"
        ]
        send_request(box, "POST", MESSAGES_PATH, self._relay_token, json={"content": "kept"})
        self._task_id = json.loads(self.run_released_cli("run", "--json", "Hello"))["id"]
        self._slack.wait_until_connected().send_command(
            "owner", "general", "new", name=self._room_name
        )
        self._slack.wait_for_post("This room is")  # The released version's message.
        self._audit_events = box.read_audit_events()
        assert self._audit_events

    def run_released_cli(self, *arguments, **options):
        return require_cli_output(self._box, *arguments, env=self._environment, **options)

    def assert_is_intact(self, box):
        audit_events = list(
            map(json.loads, require_cli_output(box, "log", "--all", "--json").splitlines())
        )
        assert audit_events[: len(self._audit_events)] == self._audit_events
        task = send_request(box, "GET", f"api/ingest/{self._task_id}", self._token)
        assert (task["state"], task["result"]) == ("done", DONE)
        assert httpx.get(box.url, auth=LOGIN).status_code == 200
        page = send_request(box, "GET", f"{MESSAGES_PATH}?latest=5", self._relay_token)
        assert [message["content"] for message in page["messages"]] == ["kept"]
        assert box.run_as_agent("curl -sfm9 https://allowed.test").succeeded
        assert box.run_as_agent("cat ~/note").stdout == "kept\n"
        assert "echo hook-body" in require_cli_output(box, "hooks", "show", self._finding_id)
        box.run_as_agent("echo second > file")
        require_cli_output(box, "undo", str(self._checkpoint_id), "--yes")
        assert box.run_as_agent("cat file").stdout == "first\n"
        self._slack.wait_until_connected().mark_position()
        self._slack.send_command("owner", "general", "rooms")
        self._slack.wait_for_post(self._room_name)


@pytest.fixture
def released_box(create_box, released_source):
    box = create_box(SETTINGS)
    replace_images(box, RELEASED_IMAGES.items())
    # On a busy host that release is unhealthy while it boots, which fails Caddy's `depends_on`.
    return box.up("web").up()


def test_released_volumes_are_readable_after_upgrade(lab, released_box, released_source):
    state = ReleasedState(lab, released_box, released_source)
    replace_images(released_box, [(old, new) for new, old in RELEASED_IMAGES.items()])
    require_cli_output(released_box, "up")
    assert released_box.container.attrs["Config"]["Image"] == BOX_IMAGE
    state.assert_is_intact(released_box)


def test_backup_of_the_released_version_restores_into_a_new_box(
    lab, released_box, released_source, create_box, tmp_path
):
    state = ReleasedState(lab, released_box, released_source)
    backup_file = str(tmp_path / "released.zip")
    state.run_released_cli("backup", backup_file)
    released_box.remove_stack()
    box = create_box(SETTINGS).up()
    require_cli_output(box, "restore", backup_file, "--yes")
    state.assert_is_intact(box)


def test_host_command_stops_a_released_box_and_rejects_other_commands(released_box):
    for arguments in (["blocked"], ["explain", "allowed.test"], ["checkpoints"], ["log"]):
        result = released_box.run_cli(*arguments)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1), result
        assert "clide up" in result.stderr
    require_cli_output(released_box, "down")
    assert released_box.run_compose("ps", "--quiet").stdout == ""
