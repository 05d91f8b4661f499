import shutil

import pytest

from tests.lab.watched_project import WatchedProject


@pytest.fixture(scope="session")
def template_repository(tmp_path_factory):
    watched_project = WatchedProject(tmp_path_factory.mktemp("first"))
    watched_project.run_shell(
        "git init -q -b main; rm .git/hooks/*; echo a > a; git add a; git commit -qm a"
    )
    return watched_project.root


@pytest.fixture
def project(tmp_path, template_repository):
    """A repository with one commit, in which no box has run yet."""
    yield from _copy_project(template_repository, tmp_path)


@pytest.fixture
def control(tmp_path_factory, template_repository):
    """An identical repository that is not watched."""
    yield from _copy_project(template_repository, tmp_path_factory.mktemp("control"))


def _copy_project(repository, directory):
    watched_project = WatchedProject(directory)
    shutil.copytree(repository, watched_project.root, dirs_exist_ok=True, copy_function=shutil.copy)
    yield watched_project
    watched_project.kill_all()
    watched_project.run_shell("chmod -R u+rwX .")
