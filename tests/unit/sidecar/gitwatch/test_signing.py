import pytest

GET_SETTING = "git config commit.gpgsign || true"


@pytest.mark.parametrize(
    "command", ["git config commit.gpgsign false", "git config --add commit.gpgsign off"]
)
def test_disabled_signing_is_restored(project, command):
    project.start_all().run_shell("git config commit.gpgsign false")
    assert project.get_findings_when_idle() == []
    project.run_shell("git config commit.gpgsign true")
    assert project.get_findings_when_idle() == []
    project.run_shell(command)
    [finding] = project.get_findings_when_idle()
    assert "disables signing" in finding["what"]
    assert project.run_shell(GET_SETTING) == "true\n"
    project.send_request("trust", id=finding["id"])
    assert project.get_findings_when_idle() == []
    assert project.run_shell("git config --type=bool commit.gpgsign") == "false\n"


def test_removed_signing_is_reported(project):
    project.run_shell("git config commit.gpgsign true")
    project.start_all().run_shell("git config --unset commit.gpgsign")
    assert [item["what"] for item in project.get_findings_when_idle()] == [
        "your setting was removed: commit.gpgsign"
    ]


def test_repository_cannot_override_global_signing(project):
    (project.directory / "exported").mkdir()
    (project.directory / "exported/global").write_text("[commit]\ngpgsign = true\n")
    project.start_box()
    project.start_watcher(
        "import pathlib; watcher.inspection.signing.HOST_CONFIG_DIRECTORY ="
        f" pathlib.Path('{project.directory}/exported')"
    )
    project.run_shell("git config commit.gpgsign false")
    assert len(project.get_findings_when_idle()) == 1
    assert project.run_shell(GET_SETTING) == ""


def test_user_disables_signing_while_box_is_stopped(project):
    project.run_shell("git config commit.gpgsign true")
    project.start_all().stop_all()
    project.run_shell("git config commit.gpgsign false")
    assert project.start_all().get_findings_when_idle() == []
    assert project.run_shell(GET_SETTING) == "false\n"
