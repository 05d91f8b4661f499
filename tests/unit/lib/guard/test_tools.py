import os

import pytest

from clide.catalog.agents import load_agents
from clide.lib.guard import tools
from clide.lib.guard.context import CallContext, GuardDenialError
from clide.lib.guard.rules import Rules, merge_descriptors


@pytest.fixture
def home(tmp_path):
    for directory in (".ssh", "dotfiles/kube", "project"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / ".ssh/deploy").touch()
    (tmp_path / ".kube").symlink_to("dotfiles/kube")
    (tmp_path / "project/notes.txt").symlink_to("../.ssh/deploy")
    (tmp_path / "project/keys").symlink_to("../.ssh")
    (tmp_path / ".ssh/linked.pub").symlink_to("deploy")
    return tmp_path


@pytest.fixture
def evaluate_call(home):
    def get_denial_rule(tool, arguments, **settings):
        context = CallContext("/workspace", str(home), resolve_path=os.path.realpath)
        try:
            tools.check_tool_call(
                tool,
                arguments,
                context,
                merge_descriptors(Rules(str(home), **settings), load_agents()),
            )
        except GuardDenialError as denial:
            return denial.rule
        return "allowed"

    return get_denial_rule


@pytest.mark.parametrize(
    "path",
    [
        *("~/.ssh/deploy", "~/.aws/config", "~/.gnupg/a", "~/.kube/config", "~/.docker/a"),
        *("~/.netrc", "~/.pgpass", "/etc/shadow", "//etc/./sudoers.d/a", "../root/.bashrc"),
        *("~/project/notes.txt", "~/project/keys/new", "~/dotfiles/kube/config"),
        *("~/.ssh/linked.pub", "~/project/keys/../.netrc", "deploy/id_rsa", ".docker/config.json"),
    ],
)
def test_credential_path_is_denied_unless_setting_allows_it(evaluate_call, path):
    for tool, key in (("Read", "file_path"), ("create", "path"), ("mcp__files__read", "path")):
        assert evaluate_call(tool, {key: path}) == "credential file"
        assert evaluate_call(tool, {key: path}, allow_credential_files=True) == "allowed"
    patch = f"*** Begin Patch\n*** Update File: a\n*** Move to: {path}\n*** End Patch"
    assert evaluate_call("apply_patch", patch) == "credential file"
    assert evaluate_call("apply_patch", {"command": patch}) == "credential file"
    assert evaluate_call("Bash", {"command": f"apply_patch <<'E'\n{patch}\nE"}) == "credential file"


@pytest.mark.parametrize(
    "path", [".docker/Dockerfile", ".dockerignore", "root/a", "/rootfs/a", "/etc/passwd", "shadow"]
)
def test_path_that_resembles_credential_is_allowed(evaluate_call, path):
    assert evaluate_call("Write", {"file_path": path}) == "allowed"


@pytest.mark.parametrize("name", ["config", "known_hosts", "deploy.pub"])
def test_public_ssh_file_can_be_read_but_not_written(evaluate_call, name):
    assert evaluate_call("Read", {"file_path": f"~/.ssh/{name}"}) == "allowed"
    assert evaluate_call("Edit", {"file_path": f"~/.ssh/{name}"}) == "credential file"


@pytest.mark.parametrize(
    ("tool", "arguments", "rule"),
    [
        ("Grep", {"pattern": "KEY", "path": "~"}, "credential file"),
        ("grep", {"pattern": "KEY", "paths": ["src", "/"]}, "credential file"),
        ("read_many_files", {"include": ["~/.ssh/*"]}, "credential file"),
        ("Glob", {"pattern": "~/.aws/**"}, "credential file"),
        ("Grep", {"pattern": ".", "glob": "**/.ssh/*"}, "credential file"),
        ("grep_search", {"pattern": ".", "include_pattern": "{a,.netrc}"}, "credential file"),
        ("read_many_files", {"include": ["**/id_rsa"]}, "credential file"),
        ("read_many_files", {"include": ["{src,/root}/**"]}, "credential file"),
        ("Glob", {"pattern": "{a,b}" * 30}, "too complex"),
        ("Read", {"file_path": "config.d/.ssh/deploy"}, "credential file"),
        ("Read", {"file_path": "~/.ssh/config.d/work"}, "allowed"),
        ("str_replace_editor", {"command": "view", "path": "~/.ssh/config"}, "allowed"),
        ("mcp__files__move_file", {"source": "~/.netrc", "destination": "a"}, "credential file"),
        ("mcp__files__write_file", {"path": "~/.ssh/authorized_keys"}, "credential file"),
        ("mcp__files__read_file", {"path": "~/.ssh/authorized_keys"}, "allowed"),
        ("mcp__browser__open", {"url": "file:///etc/%73hadow"}, "credential file"),
        ("mcp__notes__add", {"source": "cat \\\n/root/.netrc", "title": "~/.netrc"}, "allowed"),
        ("NewShell", {"command": "rm -rf ~"}, "recursive removal"),
        (
            "Bash",
            {"command": "cd .ssh && apply_patch <<E\n*** Begin Patch\n*** Add File: a\nE"},
            "credential file",
        ),
        ("Grep", {"pattern": ".", "glob": "!**/.ssh/**"}, "allowed"),
        ("Grep", {"pattern": ".", "glob": "**/*.{ts,tsx}"}, "allowed"),
        ("Grep", {"pattern": "/root/.ssh"}, "allowed"),
        ("grep_search", {"pattern": "KEY", "dir_path": "~/project"}, "allowed"),
        ("list_directory", {"dir_path": "~"}, "allowed"),
        ("shell", {"command": ["bash", "-lc", "rm -rf /"]}, "recursive removal"),
        ("shell", {"command": ["echo", "a; rm -rf /"]}, "allowed"),
        ("run_shell_command", {"command": "rm -rf *", "dir_path": "build"}, "allowed"),
        ("run_shell_command", {"command": "rm -rf ..", "dir_path": "build"}, "recursive removal"),
        ("write_bash", {"input": "rm -rf /{enter}"}, "recursive removal"),
        ("write_stdin", {"chars": "\x03"}, "allowed"),
        ("Monitor", {"command": "mkfs /dev/sda"}, "mkfs"),
        ("mcp__shell__run", {"command": "rm -rf ~"}, "recursive removal"),
        ("Write", {"file_path": "a.sh", "content": "rm -rf /\x1b"}, "allowed"),
    ],
)
def test_tool_arguments_yield_expected_rule(evaluate_call, tool, arguments, rule):
    assert evaluate_call(tool, arguments) == rule


def test_parent_segments_are_resolved_before_and_after_symlinks(evaluate_call, home):
    (home / ".ssh/old").mkdir()
    (home / "project/old").symlink_to("../.ssh/old")
    (home / "project/away").symlink_to("../dotfiles")
    (home / "notes.txt").touch()
    for path in ("~/project/old/../new", "~/project/away/../notes.txt"):
        assert evaluate_call("Write", {"file_path": path}) == "credential file"


def test_server_name_allows_all_its_tools(evaluate_call):
    assert evaluate_call("mcp__docs__find", {}, tools=["mcp__docs"]) == "allowed"
    assert evaluate_call("mcp__docs2__find", {}, tools=["mcp__docs"]) == "tool not listed"


def test_confinement_denies_paths_outside_workspace(evaluate_call):
    def evaluate_confined_read(path):
        return evaluate_call("Read", {"file_path": path}, confine_files=True)

    inside = ("a", "/var/lib/clide/uploads/a", "~/.claude/plans/a.md", "~/.gemini/tmp/a")
    assert {*map(evaluate_confined_read, inside)} == {"allowed"}
    outside = ("../etc/hosts", "/workspace-old/a", "~/.claude/settings.json", "/tmp/a")
    assert {*map(evaluate_confined_read, outside)} == {"outside the workspace"}
    for glob in ("../*", "*/../../etc/*", "{src,/etc}/*"):
        assert (
            evaluate_call("Glob", {"pattern": glob}, confine_files=True) == "outside the workspace"
        )
    assert evaluate_call("Glob", {"pattern": "**/*.py"}, confine_files=True) == "allowed"


def test_tool_allowlist_accepts_categories_and_names_and_denies_unknown_tools(evaluate_call):
    tool_names = ("Read", "WebFetch", "WebSearch", "Bash", "mcp_a_b", "NewTool", "TodoWrite")
    allowed_names = [
        name
        for name in tool_names
        if evaluate_call(name, {}, tools=["read", "WebFetch"]) == "allowed"
    ]
    assert allowed_names == ["Read", "WebFetch", "TodoWrite"]


@pytest.mark.parametrize(
    ("tool_names", "expected_message"),
    [
        ({"exempt": ["Bash"]}, "lists Bash as exempt, but it is already listed as shell"),
        ({"shel": ["run"]}, "unknown tool type shel"),
    ],
)
def test_merge_descriptors_rejects_invalid_tool_type(tool_names, expected_message):
    new_agent = load_agents()[0]._replace(name="acme", tools=tool_names)
    with pytest.raises(ValueError, match=f"acme.toml .*{expected_message}"):
        merge_descriptors(Rules("/home/clide"), [*load_agents(), new_agent])
