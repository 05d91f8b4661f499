import json

import pytest
from typer.testing import CliRunner

from clide.host.cli import box, box_relay
from clide.host.cli.commands.relay import app
from clide.util.errors import InvalidInputError, InvalidSettingsError, ServiceUnavailableError


@pytest.fixture
def run_token_command(tmp_path, monkeypatch):
    """Return a function that runs `clide relay token` for a stopped box."""
    (tmp_path / "compose.yaml").touch()
    monkeypatch.setenv("CLIDE_ENV_FILE", str(tmp_path / ".env"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setattr(box, "find_box", lambda _: None)

    def run_command(serve_setting, *arguments):
        (tmp_path / ".env").write_text(f"CLIDE_RELAY_SERVE={serve_setting}\n")
        return CliRunner().invoke(app, ["token", *arguments], catch_exceptions=False)

    return run_command


def test_stopped_box_does_not_fall_back_to_standalone_relay(run_token_command, tmp_path):
    for arguments in (("true", "add", "a"), ("false", "add", "a", "--box")):
        with pytest.raises(ServiceUnavailableError, match="box is not running"):
            run_token_command(*arguments)
    assert not (tmp_path / "data").exists()


def test_token_commands_print_selected_relay(run_token_command, tmp_path):
    for arguments in (("add", "a"), ("list",), ("revoke", "a")):
        assert (
            f"standalone relay in {tmp_path}/data" in run_token_command("false", *arguments).stderr
        )
    result = run_token_command("true", "list", "--json", "--data", str(tmp_path / "other"))
    assert f"standalone relay in {tmp_path}/other" in result.stderr
    assert json.loads(result.stdout) == {"tokens": []}


def test_ambiguous_relay_selection_is_rejected(run_token_command):
    with pytest.raises(InvalidSettingsError, match="CLIDE_RELAY_SERVE"):
        run_token_command("perhaps", "list")
    with pytest.raises(InvalidInputError, match="different relays"):
        run_token_command("true", "list", "--box", "--data", "x")


def test_join_instructions_require_https_hostname():
    url = "https://relay.example.com:7681/tools"
    assert f"  CLIDE_RELAY={url}" in box_relay.format_join_instructions(url)
    for invalid_url in (
        "http://127.0.0.1:7681",
        "https://127.0.0.1",
        "https://[::1]",
        "https://localhost",
    ):
        assert "Set CADDY_HOSTNAME" in box_relay.format_join_instructions(invalid_url)[-1]
