import pytest

from tests.unit.sidecar.checkpoints.project import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.delenv("PROJECT_DIR", raising=False)
    return Project(tmp_path)
