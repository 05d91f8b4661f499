"""The REST resources of the lab's GitHub and GitLab. `me/NAME` is a fork of `upstream/NAME`."""

import re

_REPOSITORIES_BY_ID = {1: "theirs/app", 2: "ours/app", 3: "me/app", 4: "upstream/app", 5: "me/new"}


def find_resource(path):
    """Return the JSON of a REST resource, or None."""
    if match := re.fullmatch(r"/(repositories|api/v4/projects)/([0-9]+)(/.*|)", path):
        if not (name := _REPOSITORIES_BY_ID.get(int(match[2]))):
            return None
        prefix = "/repos/" if match[1] == "repositories" else "/api/v4/projects/"
        path = prefix + name + match[3]
    # The head of pull or merge request N is in the repository with id N.
    if match := re.fullmatch(r"/api/v4/projects/.+/merge_requests/([0-9]+)", path):
        return {"source_project_id": int(match[1]), "target_project_id": 2}
    if match := re.fullmatch(r"/repos/.+/pulls/([0-9]+)", path):
        name = _REPOSITORIES_BY_ID.get(int(match[1]))
        return {"head": {"repo": name and {"full_name": name}}}
    if match := re.fullmatch(r"/api/v4/projects/([\w-]+)(?:/|%2F)([\w-]+)", path):
        project = {
            "path_with_namespace": "/".join(match.groups()),
            "runners_token": "canary-runner",
        }
        parent = {"path_with_namespace": f"upstream/{match[2]}"}
        return project | ({"forked_from_project": parent} if match[1] == "me" else {})
    if not (match := re.fullmatch(r"/repos/([\w-]+/[\w-]+)(.*)", path)):
        return None
    archive_url = f"https://api.github.com/repos/{match[1]}/actions/artifacts/1/zip"
    return {
        "": {"full_name": match[1], "temp_clone_token": "canary-clone-token"},
        "/actions/runs/1": {"id": 1, "workflow_id": 1, "status": "completed"},
        "/actions/runs/1/artifacts": {
            "artifacts": [{"name": "report", "archive_download_url": archive_url}]
        },
        "/actions/workflows/1": {"id": 1, "name": "CI"},
    }.get(match[2])
