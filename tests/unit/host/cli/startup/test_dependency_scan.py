import json
import os
import subprocess

import pytest

from clide.host.cli.startup import dependency_scan

HAS_DEPENDENCY = json.dumps({"dependencies": {"dep": "1"}})


@pytest.fixture
def workspace(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "project"], check=True)
    return tmp_path / "project"


def write_files(root, contents):
    for name, text in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def scan_paths(workspace):
    return {
        environment.path.relative_to(workspace).as_posix(): environment.is_installed_by_host
        for environment in dependency_scan.find_environments(workspace)
    }


def test_finds_outermost_environments_at_any_depth(workspace):
    names = (
        "a/b/any-name/pyvenv.cfg",
        "a/b/any-name/lib/node_modules/x",
        ".tox/py311/pyvenv.cfg",
        "web/node_modules/x/node_modules/y",
        "venv/README",
    )
    write_files(workspace, dict.fromkeys(names, "x"))
    assert scan_paths(workspace) == dict.fromkeys(
        ["a/b/any-name", ".tox", "web/node_modules"], True
    )


def test_predicts_environments_beside_lock_files(workspace):
    names = ("api/uv.lock", "poetry/poetry.lock", "web/package.json", "web/yarn.lock")
    write_files(workspace, dict.fromkeys(names, "{}") | {"example/package.json": HAS_DEPENDENCY})
    expected = {"api/.venv": False, "web/node_modules": False}
    assert scan_paths(workspace) == expected
    for path in expected:
        (workspace / path).mkdir()
    assert scan_paths(workspace) == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"package.json": "{}"}, {"node_modules"}),
        ({"requirements.txt": "", "docs/requirements.txt": ""}, {".venv"}),
        ({"pyproject.toml": "[tool.poetry]"}, set()),
        ({"setup.py": "", "Pipfile": ""}, set()),
    ],
)
def test_predicts_top_level_environments_without_a_lock_file(workspace, files, expected):
    write_files(workspace, files)
    assert scan_paths(workspace).keys() == expected


@pytest.mark.parametrize(
    "root_files",
    [
        {"package.json": json.dumps({"workspaces": ["./apps/*/", "libs/**", "!**/test"]})},
        {"package.json": '{"workspaces": {"packages": ["apps/*", "libs/**", "!**/test"]}}'},
        {"pnpm-workspace.yaml": "packages:\n  - 'apps/*'\n# x\n  - libs/**\n  - '!**/test'\nx: []"},
        {"pnpm-workspace.yaml": "packages: [apps/*, 'libs/**', \"!**/test\"]\ny:\n  - other"},
    ],
)
def test_predicts_workspace_members_with_dependencies(workspace, root_files):
    packages = ("apps/a", "apps/a/template", "libs/x/y", "libs/test", "other")
    manifests = {f"{path}/package.json": HAS_DEPENDENCY for path in packages}
    write_files(workspace, manifests | {"package.json": "{}", "apps/b/package.json": "{}"})
    write_files(workspace, root_files)
    expected = {"node_modules", "apps/a/node_modules", "libs/x/y/node_modules"}
    assert scan_paths(workspace).keys() == expected


@pytest.mark.parametrize("manifest", ["", "[]", "[" * 100_000, '{"workspaces": [1, ""]}'], ids=len)
def test_ignores_invalid_manifest(workspace, manifest):
    write_files(workspace, {"web/package.json": manifest})
    os.mkfifo(workspace / "web/pnpm-workspace.yaml")
    assert scan_paths(workspace) == {}


def test_excludes_tracked_directories_and_build_output(workspace):
    names = (
        "fixtures/node_modules/x/index.js",
        "fixtures/env/pyvenv.cfg",
        ".next/standalone/node_modules/x/index.js",
        "scratch/node_modules/.package-lock.json",
    )
    write_files(workspace, dict.fromkeys(names, "x") | {".gitignore": ".next\nscratch\n"})
    subprocess.run(["git", "-C", workspace, "add", "."], check=True)
    assert scan_paths(workspace) == {"scratch/node_modules": True}


def test_follows_no_symlink(workspace, tmp_path):
    write_files(tmp_path, {"outside/pyvenv.cfg": "x", "outside/node_modules/x": "x"})
    write_files(workspace, {"uv.lock": ""})
    for name in (".venv", "node_modules", "linked"):
        (workspace / name).symlink_to(tmp_path / "outside")
    assert scan_paths(workspace) == {}


def test_runs_no_program_from_the_repository_configuration(workspace, tmp_path):
    write_files(workspace, {"a/node_modules/x": "x", "file": "x"})
    subprocess.run(["git", "-C", workspace, "add", "file"], check=True)
    setting = ["core.fsmonitor", f"touch {tmp_path}/executed; :"]
    subprocess.run(["git", "-C", workspace, "config", *setting], check=True)
    assert scan_paths(workspace) == {"a/node_modules": True}
    assert not (tmp_path / "executed").exists()
    subprocess.run(["git", "-C", workspace, "ls-files"], check=True)
    assert (tmp_path / "executed").exists()


def test_entry_limit_keeps_the_shallowest_environments(workspace, monkeypatch):
    monkeypatch.setattr(dependency_scan, "MAX_SCANNED_ENTRY_COUNT", 10)
    names = ("node_modules/x", "data/deep/node_modules/x", *(f"data/{n}" for n in range(10)))
    write_files(workspace, dict.fromkeys(names, "x"))
    assert scan_paths(workspace) == {"node_modules": True}


def test_nested_repository_with_a_venv_at_its_root_is_not_hidden(workspace):
    write_files(workspace, {"library/pyvenv.cfg": "x", "library/.git": "gitdir: elsewhere"})
    assert scan_paths(workspace) == {}


def test_tox_directory_created_by_box_is_not_marked_host_installed(workspace):
    write_files(workspace, {".tox/py/pyvenv.cfg": "x"})
    os.setxattr(workspace / ".tox/py/pyvenv.cfg", "user.clide.box", b"1")
    assert scan_paths(workspace) == {".tox": False}
