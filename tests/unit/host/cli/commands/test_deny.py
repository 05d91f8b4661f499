from clide.host.cli import allowed_hosts
from clide.host.cli.commands import deny
from clide.policy import overlap
from clide.policy.entry import REMOTE_ORIGIN
from clide.settings.model import Settings


def test_allow_and_deny_edit_repository_entries(run_clide, open_checkout):
    env_file = open_checkout / ".env"
    env_file.write_text("CLIDE_ALLOWED_HOSTS='!repo:github.com/theirs/*'\n")

    def run_command(*arguments):
        return run_clide("--env-file", env_file, *arguments)

    assert "takes precedence" in run_command("allow", "repo:github.com/theirs/app").stderr
    assert "has no effect" in run_command("allow", "repo:git@other.test:a/b.git").stderr
    # A stopped box cannot say whether the repository is a recorded remote.
    assert run_command("deny", "repo:https://github.com/Ours/App/issues/1").returncode == 0
    assert allowed_hosts.list_entries(env_file.read_bytes()) == [
        "!repo:github.com/theirs/*",
        "repo:other.test/a/b",
        "!repo:github.com/ours/app",
    ]


def test_deny_entry_is_added_for_unlisted_repository():
    """A fork's parent accepts pull requests until a `!repo:` entry covers it."""
    _, listing = overlap.parse_user_entry("repo:github.com/upstream/app", is_removal=True)
    status = {"entries": [{"entry": "repo:github.com/ours/app", "origin": REMOTE_ORIGIN}]}
    assert deny._find_deny_reason(listing, Settings.from_values({}), status, was_listed=False)
