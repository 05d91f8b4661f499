import json
import re

import pytest

from clide.host.cli.editor import configuration, files
from clide.host.cli.projects import Project, get_config_directory
from clide.util.errors import ConflictError, PrerequisiteError


def test_configuration_is_in_config_directory_and_tracks_agent_user(open_checkout):
    project = Project(open_checkout)
    changes = [
        files.write_configuration(project, "box", user)
        for user in ("1000:1000", "1000:1000", "501:20")
    ]
    assert changes == [True, False, True]
    (file,) = open_checkout.parent.rglob("devcontainer.json")
    assert file.is_relative_to(get_config_directory())
    assert json.loads(file.read_text().partition("\n")[2])["remoteUser"] == "501:20"


@pytest.mark.parametrize("edit", [lambda _: "{}", lambda text: text.replace("box", "mine")])
def test_modified_configuration_is_not_overwritten(open_checkout, edit):
    files.write_configuration(Project(open_checkout), "box", "1000:1000")
    (file,) = get_config_directory().rglob("devcontainer.json")
    file.write_text(edited_text := edit(file.read_text()))
    with pytest.raises(ConflictError, match="not overwritten"):
        files.write_configuration(Project(open_checkout), "box", "501:20")
    assert file.read_text() == edited_text


def test_path_with_variable_syntax_is_rejected(open_checkout):
    with pytest.raises(PrerequisiteError, match="as a variable"):
        files.write_configuration(Project(open_checkout / "${localEnv:HOME}"), "box", "1000:1000")


@pytest.mark.usefixtures("open_checkout")
def test_vscode_settings_are_not_overwritten():
    settings = files.ensure_vscode_data_directory() / "User/settings.json"
    assert json.loads(settings.read_text())["dev.containers.copyGitConfig"] is False
    settings.write_text("mine")
    files.ensure_vscode_data_directory()
    assert settings.read_text() == "mine"


def test_settings_documented_as_off_are_disabled(open_checkout, pytestconfig):
    page = (pytestconfig.rootpath / "docs/editors.md").read_text()
    cells = " ".join(re.findall(r"\| (?:Off|Not automatic): (.*) \|", page))
    documented_names = set(re.findall(r"`(\w+\.[\w.]+)`", cells))
    host_settings = json.loads(
        (files.ensure_vscode_data_directory() / "User/settings.json").read_text()
    )
    assert documented_names == {
        name for name, value in host_settings.items() if value in (False, "none")
    }
    config = configuration.build_devcontainer_config(Project(open_checkout), "box", "1000:1000")
    window_settings = config["customizations"]["vscode"]["settings"]
    for name in documented_names:
        assert name.startswith("dev.containers.") or window_settings[name] is False
