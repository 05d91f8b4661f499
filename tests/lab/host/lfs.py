"""A Git LFS server: batch.md, basic-transfers.md and locking.md of git-lfs's docs/api.

As on GitHub, objects move through signed URLs on separate storage hosts.
"""

import base64
import hashlib
import json

MEDIA_TYPE = "application/vnd.git-lfs+json"
STORAGE_PREFIX = "/lfs-storage/"
UPLOAD_HOST = "storage.lab.test"
# One of GitHub's download-only hosts, as its LFS storage is.
DOWNLOAD_HOST = "release-assets.githubusercontent.com"
_UPLOAD_AUTHORIZATION = "AWS4-HMAC-SHA256 Signature=lab"
_objects = {}


def handle_api_request(request, endpoint):
    body = json.loads(request.read_body() or "{}")
    credentials = base64.b64decode((request.headers["Authorization"] or "").removeprefix("Basic "))
    if body.get("operation") != "download" and b"canary" not in credentials:
        challenge = [("LFS-Authenticate", 'Basic realm="Git LFS"')]
        _send_response(request, 401, {"message": "Credentials needed"}, challenge)
    elif endpoint == "locks/verify":
        _send_response(request, 200, {"ours": [], "theirs": []})
    elif endpoint == "objects/batch":
        objects = [item | _get_actions(body["operation"], item) for item in body["objects"]]
        _send_response(request, 200, {"transfer": "basic", "objects": objects})
    else:
        _send_response(request, 404, {"message": "Not found"})


def handle_storage_request(request, url):
    oid = url.path.removeprefix(STORAGE_PREFIX)
    content = request.read_body()
    if request.command == "GET":
        request.start_response(
            200, "application/octet-stream", [("Content-Length", len(_objects[oid]))]
        )
        request.wfile.write(_objects[oid])
    elif request.headers["Authorization"] != _UPLOAD_AUTHORIZATION:
        request.start_response(403)
    elif request.command == "POST":
        is_stored = len(_objects.get(oid, b"")) == json.loads(content)["size"]
        _send_response(request, 200 if is_stored else 404, {})
    elif hashlib.sha256(content).hexdigest() != oid:
        request.start_response(400)
    else:
        _objects[oid] = content
        request.start_response(200)


def _get_actions(operation, item):
    path, is_stored = STORAGE_PREFIX + item["oid"], item["oid"] in _objects
    if operation == "download" and not is_stored:
        return {"error": {"code": 404, "message": "Object does not exist"}}
    if operation == "download":
        return {"actions": {"download": {"href": f"https://{DOWNLOAD_HOST}{path}?sig=lab"}}}
    if is_stored:
        return {}
    upload = {
        "href": f"https://{UPLOAD_HOST}{path}",
        "header": {"Authorization": _UPLOAD_AUTHORIZATION},
    }
    # GitHub verifies on another host too, lfs.github.com.
    return {"actions": {"upload": upload, "verify": upload}}


def _send_response(request, status, body, headers=()):
    request.start_response(status, MEDIA_TYPE, headers)
    request.wfile.write(json.dumps(body).encode())
