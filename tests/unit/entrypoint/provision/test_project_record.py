import itertools
import subprocess
from types import SimpleNamespace

import pytest

from clide.agent import remote_reader
from clide.policy.repositories import list_writable_repositories
from clide.runtime import paths
from clide.settings.model import Settings
from clide.util import mounts
from clide.util.errors import StorageError
from entrypoint.provision import project_record
from entrypoint.provision.plan import Plan

APP, AGENT_REMOTE = "repo:github.com/ours/app", "repo:github.com/theirs/planted"


@pytest.fixture
def list_entries(tmp_path, monkeypatch):
    """Run a script in an empty workspace, and return the entries of its remotes."""
    monkeypatch.setattr(remote_reader, "GIT", "git")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")

    def run_script(script):
        subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True, capture_output=True)
        return set(remote_reader.list_remote_entries(str(tmp_path), str(tmp_path / ".git")))

    return run_script


def test_reader_lists_every_remote_and_no_submodule(list_entries):
    assert list_entries("""git init; git init nested
        git -C nested remote add origin https://github.com/theirs/nested
        git config submodule.nested.url https://github.com/theirs/nested
        git remote add origin git@github.com:Ours/App.git
        git remote set-url --push origin ssh://git@gitlab.test:2222/ours/group/app.git
        git remote add upstream https://user:token@github.com/upstream/app
        git config url.https://github.com/.insteadOf gh:; git remote add short gh:ours/short
        git remote add wildcard 'https://github.com/theirs/*'; git remote add local ../a/b
    """) == {
        APP,
        "repo:gitlab.test/ours/group/app",
        "repo:github.com/upstream/app",
        "repo:github.com/ours/short",
    }


def test_reader_lists_the_repositories_directly_below_a_plain_directory(list_entries):
    assert list_entries("""git init app; git -C app remote add origin git@github.com:ours/app
        git init vendor/x; git -C vendor/x remote add origin git@github.com:theirs/x
    """) == {APP}


@pytest.fixture
def volume(tmp_path, monkeypatch):
    """A state volume. `boot_project` returns the entries that are recorded for a project."""
    monkeypatch.setattr("os.fchown", lambda *_: None)  # Only root may.
    monkeypatch.setattr(paths, "REMOTES", tmp_path / "remotes.json")
    monkeypatch.setattr(paths, "AUDIT", tmp_path / "audit")
    inodes = itertools.count(100)

    def boot_project(mount_source, *current, project_dir="", birth_time=1, inode=None):
        inode = inode or next(inodes)
        monkeypatch.setattr(project_record, "_read_current_ecosystems", lambda _: state.files)
        monkeypatch.setattr(mounts, "get_mount_sources", lambda _: [mount_source])
        monkeypatch.setattr(project_record, "_read_current_entries", lambda *_: current)
        monkeypatch.setattr(project_record, "_stat_workspace", lambda: (inode, birth_time))
        loaded, state.ecosystems, state.unrecorded_presets = project_record.load_project_record(
            None, {"PROJECT_DIR": project_dir}
        )
        paths.AUDIT.mkdir(exist_ok=True)
        assert set(current) <= set(loaded)
        return [entry for entry, is_recorded in loaded.items() if is_recorded]

    state = SimpleNamespace(boot_project=boot_project, files={}, ecosystems=None)
    return state


def test_only_the_first_boot_records(volume):
    assert volume.boot_project("/src/app", APP, project_dir="../app") == [APP]
    assert volume.boot_project("/src/app", AGENT_REMOTE, project_dir="/src/app") == [APP]


def test_clone_into_a_workspace_that_started_empty_is_not_recorded(volume):
    assert volume.boot_project("/src/app") == []
    assert volume.boot_project("/src/app", APP) == []


def test_each_project_on_a_volume_has_its_own_record(volume):
    other = "repo:github.com/ours/other"
    assert volume.boot_project("/src/app", APP) == [APP]
    assert volume.boot_project("/src/app2", other) == [other]
    assert volume.boot_project("/", APP, project_dir="/disk1") == [APP]
    assert volume.boot_project("/", other, project_dir="/disk2") == [other]
    assert volume.boot_project("/src/app", APP, AGENT_REMOTE) == [APP]


@pytest.mark.parametrize("mount_source", ["/src/app/nested", "/src"])
def test_directory_overlapping_earlier_project_adds_no_remotes(volume, mount_source):
    volume.boot_project("/src/app", APP)
    assert volume.boot_project(mount_source, AGENT_REMOTE) == []


def test_moved_project_keeps_only_its_recorded_remotes(volume):
    volume.boot_project("/src/app", APP)
    assert volume.boot_project("/moved/app", APP, AGENT_REMOTE) == [APP]


def test_upgrade_records_only_directories_created_after_it(volume):
    paths.AUDIT.mkdir()
    assert volume.boot_project("/src/app", APP) == []
    assert volume.boot_project("/src/older", APP) == []
    assert volume.boot_project("/src/newer", APP, birth_time=2**40) == [APP]


@pytest.mark.parametrize(
    ("recorded", "mount_source", "expected"),
    [([APP], "/src/app", [APP]), ([APP], "/moved/app", [APP]), ([], "/moved/app", [])],
)
def test_restore_records_no_new_remote(volume, recorded, mount_source, expected):
    volume.boot_project("/src/app", *recorded)
    project_record.mark_record_restored(paths.REMOTES)
    assert volume.boot_project(mount_source, APP, AGENT_REMOTE) == expected


def test_restore_records_only_directories_created_after_it(volume):
    volume.boot_project("/src/app", APP)
    project_record.mark_record_restored(paths.REMOTES)
    assert volume.boot_project("/src/newer-than-the-backup", AGENT_REMOTE) == []
    assert volume.boot_project("/src/newer-than-the-restore", AGENT_REMOTE, birth_time=2**40) == [
        AGENT_REMOTE
    ]


@pytest.mark.parametrize("is_restored", [False, True])
@pytest.mark.parametrize("mount_source", ["/src/app", "/src/app/nested", "/moved/app"])
def test_ecosystem_added_after_the_first_boot_is_not_recorded(volume, mount_source, is_restored):
    volume.files = {"@go": "go.mod"}
    volume.boot_project("/src/app", APP)
    if is_restored:
        project_record.mark_record_restored(paths.REMOTES)
    volume.files = {"@go": "go.mod", "@rust": "Cargo.toml", "planted.test/a": "go.mod"}
    volume.boot_project(mount_source, APP)
    assert volume.ecosystems == {"@go": "go.mod"}


def test_upgrade_records_no_ecosystem_of_an_existing_project(volume):
    paths.AUDIT.mkdir()
    volume.files = {"@go": "go.mod", "a.test/module": "go.mod"}
    for _ in range(2):
        volume.boot_project("/src/app")
        assert (volume.ecosystems, volume.unrecorded_presets) == ({}, ["@go"])


def test_moved_project_with_no_remote_keeps_its_record(volume):
    volume.files = {"@go": "go.mod"}
    volume.boot_project("/src/app", inode=7)
    volume.files = {"@go": "go.mod", "@rust": "Cargo.toml", "planted.test/a": "go.mod"}
    assert volume.boot_project("/moved/app", AGENT_REMOTE, inode=7) == []
    assert (volume.ecosystems, volume.unrecorded_presets) == ({"@go": "go.mod"}, ["@rust"])


def test_unrelated_projects_with_the_same_ecosystem_are_both_recorded(volume):
    volume.files = {"@go": "go.mod"}
    volume.boot_project("/src/app")
    volume.files = {"@go": "go.mod", "@rust": "Cargo.toml"}
    volume.boot_project("/src/other")
    assert volume.ecosystems == volume.files


def test_root_accepts_only_presets_and_modules_from_the_reader(monkeypatch):
    output = b"@go go.mod\n@all x\na.test/* go.mod\na.test/m go.sum\n@rust `id`\n@ruby \x1b[2J\n"
    result = subprocess.CompletedProcess([], 0, output)
    monkeypatch.setattr(project_record, "_run_reader", lambda *_: result)
    assert project_record._read_current_ecosystems(None) == {"@go": "go.mod", "a.test/m": "go.sum"}


def test_damaged_record_stops_the_boot(volume):
    paths.REMOTES.write_text("{")
    with pytest.raises(StorageError, match="delete that file"):
        volume.boot_project("/src/app", APP)


@pytest.fixture
def create_plan(tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "REGISTRIES", tmp_path / "registries.json")
    paths.REGISTRIES.write_text("{}")
    loaded = {
        APP: True,
        "repo:gitlab.com/ours/app": True,
        "repo:a.test/b/c": True,
        AGENT_REMOTE: False,
    }
    keys = {"GH_TOKEN": "github_pat_0123"}
    return lambda **values: Plan.from_settings(Settings.from_values(keys | values), [], loaded)


def test_unrecorded_remote_gets_a_note_until_the_operator_decides(create_plan):
    plan = create_plan()
    assert list_writable_repositories(plan.policy) == ["github.com/ours/app", "gitlab.com/ours/app"]
    (note,) = plan.notes
    assert f"`clide allow {AGENT_REMOTE}`" in note
    assert create_plan(CLIDE_ALLOWED_HOSTS=AGENT_REMOTE).notes == []
    assert create_plan(CLIDE_ALLOWED_HOSTS=f"!{AGENT_REMOTE}").notes == []


@pytest.mark.usefixtures("create_plan")
def test_unrecorded_preset_gets_a_note_until_the_operator_decides():
    def list_notes(allowlist):
        settings = Settings.from_values({"CLIDE_ALLOWED_HOSTS": allowlist})
        return Plan.from_settings(settings, [], unrecorded_presets=["@rust"]).notes

    (note,) = list_notes("")
    assert "`clide allow @rust`" in note
    assert list_notes("@rust") == list_notes("!@rust") == []


def test_github_repos_setting_replaces_the_github_remotes(create_plan):
    plan = create_plan(CLIDE_GITHUB_REPOS="team/*")
    assert list_writable_repositories(plan.policy) == ["gitlab.com/ours/app", "github.com/team/*"]
    assert plan.notes == []
