"""Prints a `repo:` entry for each remote of the project. It runs as the agent's uid, at boot.

Its arguments are the workspace and the project's git directory. Both may hold the agent's files.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from itertools import islice

from clide.policy.repository_urls import parse_repository_url

# Not the wrapper, whose overrides the boot has not written yet.
GIT = "/usr/lib/git-core/git"
_MAX_ENTRY_COUNT = 200
_MAX_ENTRY_LENGTH = 300


def list_remote_entries(workspace: str, git_directory: str) -> Iterator[str]:
    for directory in _list_git_directories(workspace, git_directory):
        # This applies includes and insteadOf, and starts no program that the configuration names.
        command = [GIT, f"--git-dir={directory}", f"--work-tree={workspace}", "remote", "--verbose"]
        output = subprocess.run(command, capture_output=True, check=False).stdout
        for line in output.decode(errors="replace").split("\n"):
            url = line.partition("\t")[2].partition(" ")[0]
            if (repository := parse_repository_url(url)) and "*" not in url:
                yield f"repo:{'/'.join(repository)}"


def _list_git_directories(workspace: str, git_directory: str) -> list[str]:
    """A workspace that is not a repository may contain several.

    Submodules are often third-party.
    """
    if os.path.lexists(git_directory):
        return [git_directory]
    candidates = (os.path.join(workspace, name, ".git") for name in sorted(os.listdir(workspace)))
    return list(filter(os.path.exists, candidates))


if __name__ == "__main__":
    entries = dict.fromkeys(list_remote_entries(*sys.argv[1:]))
    short_entries = (entry for entry in entries if len(entry) <= _MAX_ENTRY_LENGTH)
    print(*islice(short_entries, _MAX_ENTRY_COUNT), sep="\n")
