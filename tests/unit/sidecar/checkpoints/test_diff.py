from pathlib import Path

import pytest

from clide.host.cli.checkpoint_client import to_workspace_path
from clide.lib.checkpoints import change_report
from clide.settings.model import Settings
from clide.settings.service_configs import build_checkpoint_options
from clide.util.errors import InvalidInputError, InvalidSettingsError
from tests.unit.sidecar.checkpoints.project import MB


def test_host_executable_files_are_listed_first(project):
    project.set_options(largest_file=MB)
    for directory in "ab":
        project.write_file(f"{directory}/package.json", b'{"version": "1"}')
    project.take_run_checkpoint()
    project.write_file("a/package.json", b'{"version": "2"}')
    project.write_file("b/package.json", b'{"scripts": {"postinstall": "x"}}')
    project.write_file("z/.envrc")
    project.write_file("Makefile", bytes(2 * MB))
    diff = project.send_request("diff")
    assert [row["path"] for row in diff["changes"]][:3] == [
        "b/package.json",
        "z/.envrc",
        "a/package.json",
    ]
    lines = change_report.describe_warnings(diff, [])[1:]
    assert [line.split()[1] for line in lines] == ["Makefile", "b/package.json", "z/.envrc"]


def test_patch_shows_lines_modes_and_symlinks_without_following_them(project):
    (project.outside / "secret").write_text("canary")
    project.run_shell("printf 'one\\ntwo\\n' > text; echo x > run; chmod 644 run")
    project.take_run_checkpoint()
    project.run_shell("printf 'one\\n2\\n' > text; chmod 755 run; ln -s ../outside/secret link")
    project.write_file("binary", b"\0")
    patches = {
        row["path"]: row["patch"] for row in project.send_request("diff", patch=True)["changes"]
    }
    assert patches["text"] == "--- a/text\n+++ b/text\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n"
    assert patches["run"].startswith("old mode 100644\nnew mode 100755\n")
    assert patches["link"].endswith("+link to ../outside/secret\n")
    assert patches["binary"].endswith("it is binary.\n")


def test_control_characters_in_paths_and_contents_are_escaped(project):
    project.take_run_checkpoint()
    project.write_file("\x1b]0;x\a\n\udcff\u202e/Makefile", b"\x1b[2J\r\x9b\xc2\x9b\tend\n")
    project.write_file("\x1b[1A/node_modules/x")
    diff = project.send_request("diff", patch=True)
    output = change_report.join_paragraphs(
        change_report.describe_warnings(
            diff, [{"id": "a", "path": "\x1b", "what": "\r", "text": "", "time": 0}]
        ),
        change_report.describe_changes(diff["changes"], {}, list_all=True),
        change_report.describe_skipped_files(diff["skipped"], list_all=True),
        change_report.format_patch(diff["changes"]),
    )
    assert "+\\x1b[2J\\r\\x9b\\x9b\tend" in output
    assert output.replace("\n", "").replace("\t", "").isprintable()


@pytest.mark.parametrize(
    ("content", "expected_lines"),
    [
        (b"a\r\nc\r\n", [" a", "-b", "+c", "\\ All lines end with CRLF"]),
        (b"a\r\nc\rd\r\n", [" a", "-b", "+c\\rd", "\\ All lines end with CRLF"]),
        (b"a\r\nb\n", [" a\\r", "-b\\r", "+b"]),
    ],
)
def test_patch_shows_each_crlf_only_if_endings_differ(project, content, expected_lines):
    project.write_file("text", b"a\r\nb\r\n")
    project.take_run_checkpoint()
    project.write_file("text", content)
    changes = project.send_request("diff", patch=True)["changes"]
    assert change_report.format_patch(changes)[3:] == expected_lines


def test_deleted_skipped_directory_is_reported(project):
    project.write_file("node_modules/x")
    project.take_run_checkpoint()
    project.run_shell("rm -r node_modules")
    assert [(row["path"], row["state"]) for row in project.send_request("undo")["skipped"]] == [
        ("node_modules", "gone")
    ]


def test_overview_cache_is_invalidated_by_changes(project):
    project.write_file("a/file")
    project.take_run_checkpoint()
    assert (
        project.send_request("overview")["changed"]
        == project.send_request("overview")["changed"]
        == 0
    )
    project.write_file("a/b/new")
    assert project.send_request("overview")["changed"] == 2
    project.write_file("a/b/newer")
    assert project.send_request("overview")["changed"] == 3


@pytest.mark.parametrize(
    ("argument", "working_directory", "expected"),
    [
        ("a", "/p/src", "src/a"),
        ("..", "/p/src", "."),
        ("a/", "/elsewhere", "a"),
        ("/p/a", "/", "a"),
        ("/workspace/a", "/p", "a"),
    ],
)
def test_path_is_relative_to_working_directory(argument, working_directory, expected):
    assert to_workspace_path(argument, Path("/p"), Path(working_directory)) == expected


@pytest.mark.parametrize("argument", ["", "../x", "/etc"])
def test_path_outside_project_is_rejected(argument):
    with pytest.raises(InvalidInputError):
        to_workspace_path(argument, Path("/p"), Path("/p"))


def test_checkpoint_settings_are_parsed():
    values = {"CLIDE_CHECKPOINT_SIZE": "1.5gb", "CLIDE_CHECKPOINT_SKIP": "*.iso, ./a/ b/c d/"}
    options = build_checkpoint_options(Settings.from_values(values))
    assert (options.size, options.skip) == (1500 * MB, ("*.iso", "/a", "/b/c", "d"))


@pytest.mark.parametrize(
    ("name", "value"), [("SIZE", "5"), ("SIZE", "1MB"), ("SKIP", "*"), ("SKIP", "../a")]
)
def test_invalid_checkpoint_setting_is_rejected(name, value):
    with pytest.raises(InvalidSettingsError, match=f"CLIDE_CHECKPOINT_{name} .* Write"):
        Settings.from_values({f"CLIDE_CHECKPOINT_{name}": value})
