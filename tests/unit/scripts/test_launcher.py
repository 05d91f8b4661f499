import subprocess

from scripts import launcher


def test_launcher_imports_nothing_from_working_directory(open_checkout, pytestconfig):
    (open_checkout / "clide").symlink_to(pytestconfig.rootpath / "clide")
    launcher.install_launcher()
    project_directory = open_checkout.parent / "project"
    project_directory.mkdir()
    (project_directory / "typer.py").write_text("raise SystemExit('written by an agent')")
    (project_directory / "clide").symlink_to(launcher.get_launcher_path())
    assert subprocess.check_output(["./clide", "ls", "--json"], cwd=project_directory) == b"[]\n"
