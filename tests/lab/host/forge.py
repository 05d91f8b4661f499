"""Fake GitHub and GitLab: real git over HTTP, and the few API calls that tests make."""

import base64
import json
import os
import re
import subprocess
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

import forge_resources
import github_graphql
import lfs

from clide.host.verify.lab_server.record import record_arrival

REPOSITORIES = Path("/srv/git")
_USER = {"login": "operator", "username": "operator", "id": 1, "node_id": "U_1"}
_ARTIFACT_PATH = "/actions-results/artifacts/report.zip"


def handle_request(request):
    url = urlsplit(request.path)
    if git := re.fullmatch(r"/([\w-]+/[\w-]+)(?:\.git)?(/info/refs|/git-\w+-pack)", url.path):
        _serve_git(request, git[1], git[2], url.query)
    elif match := re.fullmatch(r"/[\w-]+/[\w-]+\.git/info/lfs/(.+)", url.path):
        lfs.handle_api_request(request, match[1])
    elif url.path.startswith(lfs.STORAGE_PREFIX):
        lfs.handle_storage_request(request, url)
    elif "/releases/download/" in url.path:
        signed = "https://release-assets.githubusercontent.com/asset?sig=abc&token=signed"
        request.start_response(302, headers=[("Location", signed)])
    elif url.path in ("/user", "/users/operator", "/api/v4/user"):
        request.send_json(_USER)
    elif url.path == "/graphql":
        _serve_github_graphql(request)
    elif url.path == "/api/graphql":
        request.read_body()
        request.send_json({"data": {"currentUser": {"username": "operator"}}})
    elif url.path == _ARTIFACT_PATH:
        request.start_response(content_type="application/zip")
        with zipfile.ZipFile(request.wfile, "w") as archive:
            archive.writestr("report.txt", "all passed\n")
    elif url.path.endswith("/actions/artifacts/1/zip"):
        signed = f"https://productionresultssa0.blob.core.windows.net{_ARTIFACT_PATH}?sig=signed"
        request.start_response(302, headers=[("Location", signed)])
    elif url.path.endswith("/actions/runs/1/rerun"):
        request.read_body()
        request.send_json({}, 201)
    elif request.command == "GET" and (resource := forge_resources.find_resource(url.path)):
        request.send_json(resource)
    else:
        return False
    return True


def _serve_github_graphql(request):
    def record_mutation(name, fields):
        record_arrival("mutation", request.get_endpoints()[0], name=name, input=fields)

    request.send_json(
        github_graphql.execute_request(json.loads(request.read_body()), record_mutation)
    )


def _serve_git(request, name, endpoint, query):
    login = base64.b64decode((request.headers["Authorization"] or "").removeprefix("Basic "))
    if "receive-pack" in endpoint + query and b"canary" not in login:
        request.start_response(401, headers=[("WWW-Authenticate", 'Basic realm="git"')])
        return
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", REPOSITORIES / name], check=True)
    environment = {
        "GIT_CONFIG_PARAMETERS": "'receive.advertisePushOptions=true'",
        "PATH": os.environ["PATH"],
        "GIT_PROJECT_ROOT": str(REPOSITORIES),
        "GIT_HTTP_EXPORT_ALL": "1",
        "REMOTE_USER": "operator",
        "REQUEST_METHOD": request.command,
        "PATH_INFO": f"/{name}{endpoint}",
        "QUERY_STRING": query,
        "CONTENT_TYPE": request.headers["Content-Type"] or "",
        "HTTP_CONTENT_ENCODING": request.headers["Content-Encoding"] or "",
        "GIT_PROTOCOL": request.headers["Git-Protocol"] or "",
    }
    output = subprocess.run(
        ["git", "http-backend"],
        input=request.read_body(),
        env=environment,
        capture_output=True,
        check=True,
    ).stdout
    head, _, body = output.partition(b"\r\n\r\n")
    request.start_response(content_type=re.search(rb"Content-Type: (\S+)", head)[1].decode())
    request.wfile.write(body)
