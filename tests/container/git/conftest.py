import os
from contextlib import contextmanager

import pytest

from tests.lab.git_host import GitHost

# What the first `clide up` copies from the host's global configuration.
COPIED_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Global Name"), ("EMAIL", "global@example.test"))
}


@pytest.fixture(scope="session")
def start_git_host(open_checkout, tmp_path_factory):
    @contextmanager
    def start_host(setup_script, *, plain_compose=False, env=None):
        host = GitHost(tmp_path_factory.mktemp("git"))
        host.run(setup_script)
        with open_checkout(
            COPIED_IDENTITY | {"PROJECT_DIR": str(host.project)} | (env or {})
        ) as box:
            host.box = box
            if not plain_compose:
                host.run_cli("up")
            else:
                if os.getuid() == 0:
                    host.run("setfacl -R -m u:1000:rwX,d:u:1000:rwX .")
                box.up("web")
            yield host

    return start_host


@pytest.fixture(scope="package")
def cli_host(start_git_host):
    """A repository with a worktree outside it and one inside, started by `clide up`."""
    allowlist = "storage.lab.test repo:github.com/ours/large"
    env = {"GH_TOKEN": "github_pat_canary_github", "CLIDE_ALLOWED_HOSTS": allowlist}
    with start_git_host(_REPOSITORY_SCRIPT, env=env) as host:
        yield host


@pytest.fixture(scope="package")
def compose_host(start_git_host):
    """The same repository, started by plain `docker compose up`."""
    with start_git_host(_REPOSITORY_SCRIPT, plain_compose=True) as host:
        yield host


@pytest.fixture(params=["cli_host", "compose_host"])
def host(request):
    return request.getfixturevalue(request.param)


_REPOSITORY_SCRIPT = """
git init -q; echo a > a; git add a; git commit -qm first
git worktree add -q ../side; git worktree add -q trees/inner
"""
