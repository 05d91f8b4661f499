"""The reload transaction on real files, with the kernel and HAProxy replaced by mocks."""

import errno
import time
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from clide.lib.portal_config import Login, PortalConfig
from clide.runtime import paths
from clide.util.config_json import encode_config
from clide.util.errors import ConflictError, StorageError
from entrypoint.common import files
from entrypoint.controller import reload_steps, reloader
from entrypoint.provision import firewall_setup, grants, login, settings_files
from entrypoint.provision.grants import Grant
from entrypoint.provision.plan import Plan, validate_settings
from entrypoint.provision.state import AppliedSettings, BootState, PendingReload
from firewall.gateway.master_cli import GatewayUnavailableError

FIRST_PASSWORD, SECOND_PASSWORD = "0f3a9c1e77b2d4", "b81d5e02c6f9a3"
BOOT_VALUES = {
    "TTYD_USER": "root",
    "TTYD_PASS": FIRST_PASSWORD,
    "CLIDE_ALLOWED_HOSTS": "a.test b.test",
}
PATH_NAMES = "CHANGED_LOGIN PORTAL_CONFIG POLICY GRANTS REGISTRIES ACCESS UNRECORDED_RELOAD"
NO_SPACE = OSError(errno.ENOSPC, "No space left on device")


def make_settings_files(**changes):
    lines = (f"{name}='{value}'\n" for name, value in (BOOT_VALUES | changes).items())
    return settings_files.SettingsFiles((b"", "".join(lines).encode()))


@pytest.fixture
def box(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fchown", lambda *_: None)  # Only root may.
    for name in PATH_NAMES.split():
        monkeypatch.setattr(paths, name, tmp_path / name)
    monkeypatch.setattr(paths, "LAST_EDIT", tmp_path / "last-edit")
    for state_class in (BootState, AppliedSettings, PendingReload):
        monkeypatch.setattr(state_class, "file", tmp_path / state_class.__name__)
    mocks = Mock()
    for name in (
        "write_gateway_config",
        "write_agent_files",
        "write_sidecar_config",
        "write_status",
    ):
        monkeypatch.setattr(Plan, name, getattr(mocks, name))
    for name in (
        "master_cli",
        "chat",
        "traffic",
        "retire_old_workers",
        "OldWorkerLimit",
    ):
        monkeypatch.setattr(reload_steps, name, getattr(mocks, name))
    monkeypatch.setattr(firewall_setup, "remove_gateway_config", mocks.remove_gateway_config)
    monkeypatch.setattr(reloader, "PolicyEnforcer", mocks.PolicyEnforcer)
    monkeypatch.setattr(settings_files.SettingsFiles, "read_files", mocks.read_settings)

    paths.REGISTRIES.write_text("{}")
    owner = Login.from_password("root", FIRST_PASSWORD)
    paths.PORTAL_CONFIG.write_text(
        encode_config(PortalConfig(owner, "", (), "", 0, *[""] * 4, 1, ""))
    )
    login.write_fallback_login()
    snapshot = mocks.read_settings.return_value = make_settings_files()
    BootState(1000, 1000, {}, BOOT_VALUES, 0).save_state()
    Plan.from_settings(validate_settings(BOOT_VALUES), []).to_applied_settings(
        BOOT_VALUES, snapshot.fingerprint
    ).save_state()
    state = SimpleNamespace(mocks=mocks)

    def restart_controller():
        state.reloader = reloader.Reloader(Mock(), mocks.recorder)

    def edit_settings(**changes):
        mocks.read_settings.return_value = make_settings_files(**changes)
        return state.reloader.sync_settings() or state.reloader.get_reload_error()

    state.restart_controller, state.edit_settings = restart_controller, edit_settings
    state.list_events = lambda: [call.args for call in mocks.recorder.record_event.call_args_list]
    restart_controller()
    return state


def test_invalid_effective_settings_have_no_side_effect(box):
    error = box.edit_settings(CLIDE_FIREWALL="0", CLIDE_BROKERED_KEYS="MY_KEY@api.openai.com")
    assert "api.openai.com" in error
    assert error == box.reloader.get_health_problem()
    box.reloader.enforcer.enforce_policy.assert_not_called()
    assert (paths.POLICY.exists(), box.list_events()) == (False, [("settings", "rejected")])


def test_status_and_audit_event_wait_for_the_gateway(box):
    box.mocks.master_cli.reload_gateway.side_effect = GatewayUnavailableError("no response")
    assert "Cannot reload the gateway" in box.edit_settings(
        CLIDE_ALLOWED_HOSTS="a.test b.test c.test"
    )
    assert (box.mocks.write_status.called, box.list_events()) == (False, [])
    box.mocks.master_cli.reload_gateway.side_effect = None
    assert box.edit_settings(CLIDE_ALLOWED_HOSTS="a.test b.test c.test") is None
    assert (box.mocks.write_status.called, box.list_events()) == (True, [("settings", "applied")])
    assert box.reloader.get_health_problem() is None


def test_restarted_controller_starts_from_the_narrower_policy_and_retires_workers(box):
    box.mocks.master_cli.reload_gateway.side_effect = SystemExit
    with pytest.raises(SystemExit):
        box.edit_settings(CLIDE_ALLOWED_HOSTS="a.test")
    box.mocks.master_cli.reload_gateway.side_effect = None
    box.restart_controller()
    assert not box.mocks.PolicyEnforcer.call_args.args[0].decide_lookup("b.test").allowed
    box.reloader.poll_changes()
    box.mocks.retire_old_workers.assert_called_once()
    assert (box.list_events(), PendingReload.file.exists()) == ([("settings", "applied")], False)


def test_undoing_a_half_applied_widening_retires_workers(box):
    box.mocks.master_cli.reload_gateway.side_effect = [GatewayUnavailableError("no response"), None]
    assert box.edit_settings(CLIDE_ALLOWED_HOSTS="a.test b.test c.test")
    assert box.edit_settings() is None
    box.mocks.retire_old_workers.assert_called_once()


@pytest.mark.parametrize(("hosts", "kill_count"), [("a.test", 1), ("a.test b.test c.test", 0)])
def test_unresponsive_gateway_is_killed_once_and_only_for_a_removal(box, hosts, kill_count):
    box.mocks.master_cli.reload_gateway.side_effect = GatewayUnavailableError("no response")
    assert box.edit_settings(CLIDE_ALLOWED_HOSTS=hosts)
    box.mocks.master_cli.kill_gateway.assert_not_called()
    for _ in range(3):
        assert box.edit_settings(CLIDE_ALLOWED_HOSTS=hosts)
    assert box.mocks.master_cli.kill_gateway.call_count == kill_count


def test_login_follows_each_edit_while_the_gateway_is_down(box):
    box.mocks.master_cli.reload_gateway.side_effect = GatewayUnavailableError("no response")
    for password in (SECOND_PASSWORD, FIRST_PASSWORD):
        assert box.edit_settings(TTYD_PASS=password, CLIDE_ALLOWED_HOSTS="c.test")
        assert login.get_active_login().verify_password("root", password)


def test_edit_that_leaves_the_policy_and_keys_alone_reloads_no_gateway(box):
    assert box.edit_settings(CLIDE_MODE="plan") is None
    assert (box.mocks.write_agent_files.called, box.mocks.master_cli.reload_gateway.called) == (
        True,
        False,
    )


def test_repeated_grant_request_is_one_change(box):
    for _ in range(2):
        box.reloader.add_grant(Grant("c.test", None), 0, "operator")
    assert (box.list_events(), grants.read_grants()) == (
        [("grant", "made")],
        [Grant("c.test", None)],
    )


@pytest.mark.parametrize(
    ("durations", "expected_duration", "expected_event_count"),
    [((0, 60), 0, 1), ((600, 60), 600, 1), ((60, 600), 600, 2), ((60, 0), 0, 2)],
)
def test_grant_is_extended_but_never_shortened(
    box, durations, expected_duration, expected_event_count
):
    now = time.time()
    for seconds in durations:
        box.reloader.add_grant(Grant("c.test", now + seconds if seconds else None), seconds, None)
    expected_expiry = now + expected_duration if expected_duration else None
    assert grants.read_grants() == [Grant("c.test", expected_expiry)]
    assert len(box.list_events()) == expected_event_count


def test_grant_is_rejected_if_its_longer_grant_has_been_denied_since(box):
    box.reloader.add_grant(Grant("www.c.test", None), 0, None)
    box.reloader.add_grant(Grant("!*.c.test", None), 0, None)
    with pytest.raises(ConflictError, match="takes precedence"):
        box.reloader.add_grant(Grant("www.c.test", time.time() + 60), 60, None)


def test_grant_that_cannot_be_saved_is_not_enforced_even_after_a_restart(box, monkeypatch):
    monkeypatch.setattr(grants, "write_grants", Mock(side_effect=NO_SPACE))
    with pytest.raises(StorageError, match="No space"):
        box.reloader.add_grant(Grant("c.test", None), 0, None)
    box.restart_controller()
    box.reloader.poll_changes()
    assert not box.mocks.PolicyEnforcer.call_args.args[0].decide_lookup("c.test").allowed
    box.reloader.enforcer.enforce_policy.assert_not_called()


@contextmanager
def fill_run_directory(monkeypatch):
    write = files.write_file

    def write_unless_in_run(path, *arguments, **options):
        if path != paths.GRANTS:
            raise NO_SPACE
        write(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(files, "write_file", write_unless_in_run)
        yield


def test_unwritable_login_rejects_everyone_until_written(box, monkeypatch):
    with fill_run_directory(monkeypatch):
        assert "Cannot change the login" in box.edit_settings(TTYD_PASS=SECOND_PASSWORD)
        assert not login.get_active_login().verify_password("root", FIRST_PASSWORD)
        assert box.list_events() == []
        assert box.edit_settings()
    assert box.edit_settings() is None
    assert login.get_active_login().verify_password("root", FIRST_PASSWORD)


def test_revocation_that_could_not_be_recorded_outlasts_a_restart(box, monkeypatch):
    box.reloader.add_grant(Grant("c.test", None), 0, None)
    with fill_run_directory(monkeypatch):
        assert box.reloader.revoke_grant("c.test", None)
    box.restart_controller()
    assert (
        not box.reloader.enforcer.enforce_policy.call_args.args[0].decide_lookup("c.test").allowed
    )
    assert (AppliedSettings.load_state().grants, box.reloader.get_health_problem()) == ([], None)


def test_blocked_reload_thread_is_unhealthy_and_then_ends_the_controller(box, monkeypatch):
    now = time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now + 100)
    assert "blocked" in box.reloader.get_health_problem()
    monkeypatch.setattr(time, "monotonic", lambda: now + 400)
    with pytest.raises(RuntimeError, match="blocked"):
        box.reloader.get_health_problem()


def test_long_list_in_an_event_ends_with_the_omitted_count(box):
    hosts = " ".join(f"service-{index}.example.test" for index in range(10, 40))
    assert box.edit_settings(CLIDE_ALLOWED_HOSTS=f"a.test b.test {hosts}") is None
    added = box.mocks.recorder.record_event.call_args.kwargs["added"]
    assert added.endswith("service-19.example.test (+20 more)")


def test_edit_that_needs_a_restart_is_logged_as_deferred(box):
    assert box.edit_settings(CLIDE_FIREWALL="0") is None
    assert box.list_events() == [("settings", "deferred")]


def test_revoked_key_is_discarded_after_its_streams_close(box):
    box.mocks.write_sidecar_config.side_effect = NO_SPACE
    rekeyed_hosts = []
    box.mocks.retire_old_workers.side_effect = lambda _, hosts: rekeyed_hosts.append(set(hosts))
    box.edit_settings(OPENAI_API_KEY="sk-proj-first")
    box.edit_settings(OPENAI_API_KEY="sk-proj-second")
    box.edit_settings(OPENAI_API_KEY="sk-proj-second", CLIDE_ALLOWED_HOSTS="a.test")
    assert ["api.openai.com" in hosts for hosts in rekeyed_hosts] == [False, True, False]
