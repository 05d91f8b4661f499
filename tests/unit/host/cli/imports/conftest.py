import json
import tomllib
from pathlib import Path

import pytest

from clide.agent import imports
from clide.host.cli import projects
from clide.host.cli.imports import refresh, report
from clide.runtime import import_layout
from tests.host_home import write_files


class ImportSetup:
    """The real export and the real importer, with directories in place of the box's mounts."""

    def __init__(self, root, project, monkeypatch):
        self.home, self.box_home = root / "user", root / "box-home"
        self.workspace, self.project = self.home / "src/project", project
        self.export_directory = projects.get_record_directory(project) / "host/import"
        for directory in (self.workspace, self.box_home, self.export_directory.parent):
            directory.mkdir(parents=True)
        projects.save_record(project, self.workspace)
        monkeypatch.setenv(refresh.HOME_VARIABLE, str(self.home))
        monkeypatch.setenv("HOME", str(self.box_home))
        monkeypatch.setattr(import_layout, "BOX_DIRECTORY", str(self.export_directory))

    def configure(self, **settings):
        self.project.env_file.write_text("".join(f"{k}='{v}'\n" for k, v in settings.items()))

    def create_link(self, name, target):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).symlink_to(self.home / target)

    def sync(self, files=None):
        write_files(self.home, files or {})
        refresh.refresh_export(self.project)
        imports.apply_if_outdated(str(self.box_home))

    def read_text(self, target):
        return (self.box_home / target).read_text()

    def read_document(self, target):
        return (tomllib if target.endswith(".toml") else json).loads(self.read_text(target))

    def list_box_files(self):
        paths = (path.relative_to(self.box_home) for path in self.box_home.rglob("*"))
        return sorted(
            str(path)
            for path in paths
            if (self.box_home / path).is_file()
            and not path.is_relative_to(import_layout.STATE_DIRECTORY)
        )

    def get_notes(self):
        box_notes = self.box_home / import_layout.NOTES_FILE
        notes = report.read_report(self.project)["notes"]
        return "\n".join([*notes, box_notes.read_text() if box_notes.exists() else ""])

    def is_exposed(self, text):
        """Return whether the box can read `text`, or a note shows it."""
        paths = [*self.export_directory.iterdir(), *self.box_home.rglob("*")]
        contents = [path.read_bytes() for path in paths if path.is_file()]
        return text.encode() in b"".join(contents) or text in self.get_notes()


@pytest.fixture
def setup(tmp_path, open_checkout, monkeypatch):
    return ImportSetup(tmp_path.resolve(), projects.Project(Path(open_checkout)), monkeypatch)
