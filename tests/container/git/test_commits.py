"""Identity, signing, hook managers and LFS."""

import hashlib

import pytest

from clide.host.verify.waiting import wait_until

COMMIT = "git commit -q --allow-empty -m message"
PRINT_HOOK = r"printf '#!/bin/sh\necho check-ran >&2\n'"


def test_repository_identity_overrides_the_global_one(host):
    host.run("git init -q own; git -C own config user.email own@example.test")
    identities = host.run_in_box(f"cd own; {COMMIT}; git log --format='%an %ae %ce'")
    assert identities == "Global Name own@example.test own@example.test"


def test_root_does_not_get_the_agents_configuration(cli_host):
    assert cli_host.run_in_box("git config safe.directory") == "*"
    assert cli_host.box.run_as_root("git config --list").stdout.count("safe.directory") == 0


@pytest.mark.parametrize("signature_format", ["openpgp", "ssh"])
def test_commit_and_tag_are_unsigned_with_a_notice(cli_host, signature_format):
    cli_host.run(
        f"git init -q {signature_format}; cd {signature_format}; git config commit.gpgsign true;"
        f"git config tag.gpgsign true; git config gpg.format {signature_format};"
        "git config user.signingkey /host/key.pub"
    )
    config = cli_host.project / signature_format / ".git/config"
    expected_config = config.read_text()
    for command in (COMMIT, f"{COMMIT} -S", "git tag -m release v1", "git tag -s -m release v2"):
        result = cli_host.box.run_as_agent(f"cd {signature_format}; {command}")
        assert result.succeeded, result.stderr
        assert "unsigned" in result.stderr
    objects = cli_host.run(
        f"cd {signature_format}; git fsck --strict; git cat-file -p HEAD; git cat-file -p v2"
    )
    assert "sig" not in objects.lower()
    assert config.read_text() == expected_config


def test_signing_that_the_agent_disables_is_restored(cli_host):
    cli_host.run("git init -q signed; git -C signed config commit.gpgsign true")
    cli_host.list_findings()
    cli_host.run_in_box("git -C signed config commit.gpgsign false")
    wait_until(lambda: cli_host.run("git -C signed config commit.gpgsign || true") == "true")
    assert "signed/.git/config" in [finding["path"] for finding in cli_host.list_findings()]


def test_background_hook_does_not_inherit_the_callers_pipe(cli_host):
    hook = r"printf '#!/bin/sh\nls /proc/$$/fd\n'"
    descriptors = cli_host.run_in_box(
        f"git init -q /tmp/piped; cd /tmp/piped; {hook} > .git/hooks/post-commit;"
        f"chmod +x .git/hooks/post-commit; {COMMIT} 2>&1 | cat"
    )
    assert "2" in descriptors.split()
    assert "9" not in descriptors.split()


def test_box_cannot_unset_the_hosts_hooks_path(cli_host):
    cli_host.run("git init -q unset; git -C unset config core.hooksPath /dev/null")
    result = cli_host.box.run_as_agent("git -C unset config --unset-all core.hooksPath")
    assert "the host's setting" in result.stderr
    assert cli_host.run("git -C unset config core.hooksPath") == "/dev/null"


def test_hooks_path_set_in_box_applies_only_there(host):
    """As husky installs itself."""
    host.run_in_box(
        "git init -q husky; cd husky; git config core.hooksPath .husky/_; mkdir -p .husky/_;"
        f"{PRINT_HOOK} > .husky/_/pre-commit; chmod +x .husky/_/pre-commit"
    )
    assert not [finding for finding in host.list_findings() if "husky" in finding["path"]]
    assert host.run_in_box(f"cd husky; {COMMIT} 2>&1") == "check-ran"
    assert host.run(f"cd husky; {COMMIT} 2>&1") == ""


def test_hook_installed_in_box_runs_only_there(host):
    """As pre-commit and lefthook install themselves."""
    hook = ".git/hooks/commit-msg"
    host.run_in_box(
        f'test -z "$(git config core.hooksPath)"; {PRINT_HOOK} > /tmp/hook; chmod +x /tmp/hook;'
        f"cp /tmp/hook {hook}"
    )
    wait_until(lambda: not (host.project / hook).exists())
    try:
        assert host.run_in_box(f"{COMMIT} 2>&1") == "check-ran"
        assert host.run(f"{COMMIT} 2>&1") == ""
    finally:
        host.box.run_as_agent(f"rm -f {hook} .git/hooks/.commit-msg*")


def test_lfs_file_is_committed_as_pointer_pushed_and_cloned(lab, cli_host):
    lab.set_dns_record("storage.lab.test", lab.get_ipv4("vendors"))
    remote = "https://github.com/ours/large.git"
    get_arrivals = lab.record_arrivals()
    cli_host.run_in_box(
        "git init -q large; cd large; echo '*.bin filter=lfs -text' > .gitattributes;"
        "head -c 2M /dev/urandom > data.bin; git add .; git commit -qm add; touch data.bin;"
        "git commit -q --allow-empty -am touch"
    )
    content = (cli_host.project / "large/data.bin").read_bytes()
    assert cli_host.run("git -C large cat-file -s HEAD:data.bin") == "132"
    wait_until(lambda: not (cli_host.project / "large/.git/hooks/pre-push").exists())
    cli_host.run_in_box(f"git -C large push -q {remote} main; git clone -q {remote} /tmp/large")
    assert hashlib.sha256(content).hexdigest() in cli_host.run_in_box("sha256sum /tmp/large/*.bin")
    paths = [request["path"] for request in get_arrivals("request", cli_host.box, method="POST")]
    assert "/ours/large.git/info/lfs/locks/verify" in paths
    assert cli_host.box.read_audit_events(verdict="refused") == []
