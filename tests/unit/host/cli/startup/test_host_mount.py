"""What `clide up` mounts and copies because of the host's git configuration."""

import json
import os

import pytest

from clide.host.cli.git import aliases
from clide.host.cli.git.conditions import translate_condition
from clide.host.cli.prerequisites.time_zone import detect_time_zone
from clide.host.cli.projects import Project
from clide.host.cli.startup import host_mount, project_acl
from clide.runtime.git_layout import GitLayout, infer_host_path
from tests.lab.git_host import GitHost

MAIN_REPOSITORY = "git init -q ../main; git -C ../main commit -q --allow-empty -m first\n"
LINKED_WORKTREE = MAIN_REPOSITORY + "git -C ../main worktree add -q ../project\n"


@pytest.fixture
def host(tmp_path, open_checkout, monkeypatch):
    git_host = GitHost(tmp_path.resolve())
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    for name, value in git_host.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(project_acl, "ensure_agent_access", lambda _: None)
    git_host.settings = Project(open_checkout)
    return git_host


def update_mount(host):
    """Return the sources of the box's writable mounts."""
    host_mount.update_mount(host.settings, host.project)
    model = json.loads((host.settings.directory / "generated-git.compose.yaml").read_text())
    return [item["source"] for item in model["services"]["web"]["volumes"] if not item["read_only"]]


def export_config(host):
    update_mount(host)
    paths = (host_mount.get_directory(host.settings) / "config").iterdir()
    return "".join(path.read_text() for path in paths)


def test_linked_worktree_mounts_its_common_directory(host, capsys):
    host.run(LINKED_WORKTREE)
    assert update_mount(host) == [f"{host.root}/work/main/.git"]
    assert "also mounts" in capsys.readouterr().err


def test_commondir_file_does_not_choose_the_mount(host):
    host.run(
        f"{LINKED_WORKTREE} git init -q ../other;"
        "echo ../../../../other/.git > ../main/.git/worktrees/project/commondir"
    )
    assert update_mount(host) == [f"{host.root}/work/main/.git"]


@pytest.mark.parametrize(
    "script",
    [
        "echo 'gitdir: ../main/.git' > .git",
        "echo 'gitdir: ../main/.git/worktrees/sibling' > .git",
        "echo gitdir: ~ > .git",
        r"printf 'gitdir: /\0' > .git",
        "ln -s ../sibling/.git .git",
        "mkfifo .git",
        "ln -s ../main/.git link; echo 'gitdir: link' > .git",
        (
            "mkdir -p a/worktrees/b; cd a/worktrees/b; touch HEAD; echo ../../../.git > gitdir;"
            "echo ../../../../main/.git > commondir; echo 'gitdir: a/worktrees/b' > ../../../.git"
        ),
    ],
)
def test_gitfile_without_back_reference_mounts_nothing(host, script):
    host.run(f"{MAIN_REPOSITORY} git -C ../main worktree add -q ../sibling; {script}")
    assert update_mount(host) == []


@pytest.mark.parametrize(
    "parent", ["../main/.git", "~/.config/clide/projects/app/hooks", "~/volumes/app_home/_data"]
)
def test_repository_in_an_agent_writable_directory_is_rejected(host, capsys, parent):
    host.run(LINKED_WORKTREE)
    update_mount(host)
    host.run(
        f"cp -r ../main/.git ../copy; mkdir -p {parent}; mv ../copy {parent};"
        f"echo gitdir: {parent}/copy/worktrees/project > .git"
    )
    assert update_mount(host) == []
    assert "that the agent could write" in capsys.readouterr().err


def test_back_reference_through_a_link_in_the_project_is_rejected(host):
    host.run(f"{MAIN_REPOSITORY} git -C ../main worktree add -q ../project/a")
    host.run("mv a/.git .git; rmdir a; ln -s . a")
    assert update_mount(host) == []


def test_unregistered_sibling_stays_hidden(host):
    host.run(f"{LINKED_WORKTREE} mkdir ../main/.git/sibling")
    host_mount.update_mount(host.settings, host.project)
    model = json.loads((host.settings.directory / "generated-git.compose.yaml").read_text())
    [mask] = [item for item in model["services"]["web"]["volumes"] if item["type"] == "tmpfs"]
    assert mask["target"].endswith("/main/.git/sibling")


def test_required_filter_does_not_delete_a_file_in_a_checkout(host):
    host.run("git init -q; echo 'a filter=x' > .gitattributes; echo text > a; git add .; rm a")
    host.configure('[filter "x"]\nprocess = host-program\nrequired = true\n')
    (host.home / ".gitconfig").write_text(export_config(host))
    assert host.run("git checkout -q a; cat a; echo more >> a; ! git add a") == "text"


def test_push_default_is_copied_and_a_token_in_a_condition_is_not(host):
    host.configure(
        "[remote]\npushDefault = fork\n[includeIf"
        ' "hasconfig:remote.*.url:https://canary@a.test/**"]'
        "\npath = other\n",
        files={"other": "[user]\nname = Other\n"},
    )
    exported = export_config(host)
    assert 'pushdefault = "fork"' in exported
    assert "canary" not in exported


def test_separate_git_directory_works_after_the_suggested_command(host, capsys):
    host.run("git init -q --separate-git-dir ../separate.git")
    assert update_mount(host) == []
    host.run(capsys.readouterr().err.split("`")[1])
    assert update_mount(host) == [f"{host.root}/work/separate.git"]


def test_subdirectory_names_the_repository_root(host, capsys):
    host.run("git init -q ..")
    assert update_mount(host) == []
    assert (
        f"subdirectory of the git repository '{host.root}/work'"
        in capsys.readouterr().err.replace('"', "'")
    )


def test_programs_and_credentials_stay_on_the_host(host):
    keys = """
        core.editor core.pager core.sshCommand core.fsmonitor core.hooksPath core.askPass
        credential.helper credential.https://example.test.username http.extraHeader http.proxy
        gpg.program user.signingKey diff.external diff.a.textconv merge.a.driver filter.a.clean
        filter.lfs.process trailer.a.cmd alias.a sequence.editor init.templateDir sendemail.smtpPass
        url.https://me:canary@example.test/.insteadOf lfs.url github.token pull.twohead
        branch.main.mergeOptions lfs.customtransfer.a.path gc.recentObjectsHook
    """
    host.run("".join(f"git config --global {key} canary\n" for key in keys.split()))
    exported = export_config(host)
    assert "global@example.test" in exported
    assert "canary" not in exported


def test_repository_names_a_host_file_only_before_the_first_start(host, capsys):
    host.run(
        "git init -q; echo users-pattern > ~/ignore; echo canary > ~/secret;"
        "git config core.excludesFile ~/ignore"
    )
    assert "users-pattern" in export_config(host)
    host.run(
        "git config core.attributesFile ~/secret; git config include.path ~/included;"
        "git config --file ~/included mailmap.file ~/secret"
    )
    exported = export_config(host)
    assert "users-pattern" in exported
    assert "canary" not in exported
    assert "run `clide up` in a terminal" in capsys.readouterr().err


def test_link_in_the_project_does_not_redirect_a_global_file(host):
    host.run(
        'echo canary > ~/secret; ln -s ~/secret ignore; ln -s "$PWD/ignore" ~/ignore;'
        "git config --global core.excludesFile '~/ignore'"
    )
    exported = export_config(host)
    assert 'excludesfile = "/workspace/ignore"' in exported
    assert "canary" not in exported


def test_absolute_hooks_path_is_translated(host):
    host.run('git init -q; git config core.hooksPath "$PWD/.githooks"')
    assert 'hookspath = "/workspace/.githooks"' in export_config(host)


def test_include_cycle_terminates(host):
    host.configure('[includeIf "onbranch:a"]\npath = .gitconfig\npath = .gitconfig\n')
    assert "global@example.test" in export_config(host)


def test_invalid_global_config_is_reported(host, capsys):
    host.configure("[broken\n")
    assert "global@example.test" not in export_config(host)
    assert "bad config line" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("condition", "expected_patterns"),
    [
        ("gitdir:/src/work/", ["/workspace", "/workspace/**"]),
        ("gitdir:/src/work/app/.git", ["/workspace/.git"]),
        ("gitdir:/src/w*/app/vendor/", ["/workspace/vendor/**"]),
        ("gitdir:/src/WORK/", []),
        ("gitdir/i:/src/WORK/", ["/workspace", "/workspace/**"]),
        ("gitdir:/workspace/", []),
        ("gitdir:workspace/", ["/workspace/**/workspace/**"]),
        ("gitdir:./other/", []),
    ],
)
def test_translate_gitdir_condition(tmp_path, condition, expected_patterns):
    conditions = translate_condition(condition, tmp_path / "config", GitLayout("/src/work/app"))
    assert [item.partition(":")[2] for item in conditions] == expected_patterns


@pytest.mark.parametrize(
    ("host_project", "expected_targets"),
    [
        ("/srv/app", ["/srv/app/.git"]),
        ("/root/src/app", ["/root"]),
        ("/home/me/src/app", ["/home/me"]),
        ("/home/clide/app", []),
        ("/workspace/app", []),
        ("/srv/workspace", ["/srv/workspace/.git"]),
        ("C:/src/app", []),
    ],
)
def test_alias_mount_targets(host_project, expected_targets):
    paths = aliases.list_aliases(GitLayout(host_project))
    assert list(map(aliases.get_mount_target, paths)) == expected_targets


@pytest.mark.parametrize(
    ("mount_source", "expected_path"),
    [
        ("/home/me/app", "/home/me/app"),
        ("/me/app", "/home/me/app"),
        ("/@home/me/app", "/home/me/app"),
        ("/host_mnt/home/me/app", "/home/me/app"),
        ("/data/me/app", "/data/me/app"),
    ],
)
def test_infer_host_path(mount_source, expected_path):
    assert infer_host_path(mount_source, "/home/me") == expected_path


@pytest.mark.parametrize(
    ("variable", "expected_zone"),
    [
        ("Asia/Kolkata", ("Asia/Kolkata", "IST-5:30")),
        (":/usr/share/zoneinfo/Asia/Kolkata", ("Asia/Kolkata", "IST-5:30")),
        ("<+0545>-5:45", ("", "<+0545>-5:45")),
    ],
)
def test_detect_time_zone(monkeypatch, variable, expected_zone):
    monkeypatch.setenv("TZ", variable)
    assert detect_time_zone() == expected_zone
