from ipaddress import ip_address
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clide.host.cli import allowed_hosts, live_settings
from clide.host.cli.commands import deny
from clide.policy import overlap
from clide.policy.entry import HTTPS
from clide.util.errors import InvalidSettingsError, StorageError


def build_env_content(value):
    return f"# why\nA=1\nCLIDE_ALLOWED_HOSTS={value}\nB=2\n".encode()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("''", "'new.test'"),
        ("'a.test'  # why", "'a.test new.test'  # why"),
        ('"a.test, b.test"', '"a.test, b.test, new.test"'),
        ("'a.test,b.test,'", "'a.test,b.test,new.test,'"),
        ("'\n  a.test\n'", "'\n  a.test\n  new.test\n'"),
        ("'\r\n\ta.test,\r\n'", "'\r\n\ta.test,\r\n\tnew.test,\r\n'"),
        ("'a.test # not new.test'", "'a.test # not new.test\nnew.test'"),
        ("'\n  # docs\n  a.test # why\n'", "'\n  # docs\n  a.test # why\n  new.test\n'"),
    ],
)
def test_add_then_remove_entry_preserves_formatting(before, after):
    assert allowed_hosts.add_entry(build_env_content(before), "new.test") == build_env_content(
        after
    )
    assert allowed_hosts.remove_entry(build_env_content(after), "new.test") == build_env_content(
        before
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("'A.test., b.test https://a.test/'", "'b.test'"),
        ("'\n  a.test # why\n  b.test\n'", "'\n  # why\n  b.test\n'"),
        ("'b.test # was,\n a.test'", "'b.test # was,'"),
        ("b.test,a.test,c.test # why", "'b.test,c.test' # why"),
        ("'a.test:22 sub.a.test !a.test'", "'a.test:22 sub.a.test !a.test'"),
    ],
)
def test_remove_entry_removes_only_equivalent_entries(before, after):
    assert allowed_hosts.remove_entry(build_env_content(before), "a.test") == build_env_content(
        after
    )


@given(st.lists(st.sampled_from(["a.test", "b.test", "@go", " ", ",", "\n", "\r\n", " #c\n"])))
def test_edit_changes_only_the_target_entry_in_any_layout(parts):
    content = build_env_content("'" + " ".join(parts) + "'")
    entries = allowed_hosts.list_entries(content)
    assert allowed_hosts.list_entries(allowed_hosts.add_entry(content, "!c.test")) == [
        *entries,
        "!c.test",
    ]
    new_content = allowed_hosts.remove_entry(content, "a.test")
    assert allowed_hosts.list_entries(new_content) == [
        entry for entry in entries if entry != "a.test"
    ]
    assert new_content.count(b"#c") == content.count(b"#c")


def test_value_with_backslash_escape_is_rejected():
    with pytest.raises(InvalidSettingsError, match="backslash"):
        allowed_hosts.remove_entry(build_env_content(r'"a.test\nb.test"'), "a.test")


@pytest.mark.parametrize(
    ("allowlist", "denied", "needs_removal"),
    [
        ("b.test", "a.test", False),
        ("*.a.test", "x.a.test", True),
        ("x.a.test", "*.a.test", True),
        ("a.test:22", "a.test", True),
        ("a.test", "a.test:22", False),
        ("GET:a.test/*", "a.test", True),
        ("a.test", "POST:a.test/*", True),
        ("GET:a.test/*", "POST:a.test/*", False),
        ("GET:a.test/*", "HEAD:a.test/*", True),
        ("WEBSOCKET:a.test/*", "GET:a.test/*", True),
        ("*:a.test/*", "POST:a.test/*", True),
        ("GET|PUT:a.test/*", "*:a.test/x", True),
        ("10.0.0.0/8", "10.1.1.1:5432", True),
        ("10.0.0.0/8", "[fd00::1]:5432", False),
        ("*.a.test !*.a.test", "x.a.test", False),
        ("", "github.com", True),
        ("", "@npm", True),
        ("", "@rust", False),
    ],
)
def test_deny_entry_is_needed_only_if_another_entry_allows_host(allowlist, denied, needs_removal):
    _, listing = overlap.parse_user_entry(denied, is_removal=True)
    reason = deny.explain_remaining_access(
        listing, live_settings.parse_settings(build_env_content(f"'{allowlist}'")), {"entries": []}
    )
    assert bool(reason) == needs_removal


def test_allow_reports_overlapping_deny_entry(run_clide, open_checkout):
    (open_checkout / ".env").write_bytes(build_env_content("'!a.test:443'"))
    stderr = run_clide("--env-file", open_checkout / ".env", "allow", "a.test").stderr
    assert "!a.test:443 still denies a part of it" in stderr


def test_allow_omits_deny_entry_of_another_method(run_clide, open_checkout):
    (open_checkout / ".env").write_bytes(
        build_env_content("'!DELETE:a.test/* !POST:a.test/v1/keys'")
    )
    stderr = run_clide("--env-file", open_checkout / ".env", "allow", "POST:a.test/v1/*").stderr
    assert stderr == "clide: !POST:a.test/v1/keys may still deny a part of it.\n"


def test_allow_and_deny_edit_env_file_of_stopped_box(run_clide, open_checkout):
    settings = open_checkout / ".env"
    settings.write_bytes(build_env_content("'a.test'"))
    assert "next start" in run_clide("--env-file", settings, "deny", "a.test").stdout
    assert settings.read_bytes() == build_env_content("'!a.test'")
    assert run_clide("--env-file", settings, "allow", "https://A.test/").returncode == 0
    assert settings.read_bytes() == build_env_content("'a.test'")
    policy = live_settings.parse_settings(settings.read_bytes()).build_policy({})
    assert policy.decide_web("a.test", ip_address("198.18.0.1"), HTTPS).allowed


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("*.com", 'clide: "*.com" would open every .com'),
        ("a.test b.test", "one entry"),
        ("!a.test", "no !"),
        ("a'\x1b.test", "not a host"),
        ("x.shut.test", "takes precedence"),
    ],
)
def test_invalid_entry_prints_one_line_error_and_keeps_env_file(
    run_clide, open_checkout, entry, cause
):
    settings = open_checkout / ".env"
    settings.write_bytes(build_env_content("'!*.shut.test'"))
    result = run_clide("--env-file", settings, "allow", entry)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr
    assert result.stderr.removesuffix("\n").isprintable()
    assert settings.read_bytes() == build_env_content("'!*.shut.test'")


def test_deny_edits_the_file_although_revoking_the_grant_fails(open_checkout, monkeypatch):
    running_box = Mock()
    running_box.run_control_command.side_effect = running_box.sync_settings.side_effect = (
        StorageError("The disk is full.")
    )
    monkeypatch.setattr(live_settings, "find_reloadable_box", lambda _: running_box)
    monkeypatch.setenv("CLIDE_ENV_FILE", str(open_checkout / ".env"))
    (open_checkout / ".env").write_bytes(build_env_content("'a.test b.test'"))
    with pytest.raises(StorageError, match=r"Saved, but not yet active\. The disk is full"):
        deny.run_command("b.test")
    assert (open_checkout / ".env").read_bytes() == build_env_content("'a.test !b.test'")
