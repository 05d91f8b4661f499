"""A fake npm registry and a fake Python index, with one package each and what tests publish."""

import io
import json
import os
import tarfile
import zipfile
from pathlib import Path
from urllib.parse import unquote

WHEEL = "labpackage-1.0-py3-none-any.whl"
MANIFEST = {"name": "@lab/package", "version": "1.0.0"}
# Written by tests/lab/package_registries.py.
_PUBLISHED = Path("/lab/packages")


def handle_request(request):
    path = unquote(request.path)
    if path == "/@lab/package" and request.command == "GET":
        version = MANIFEST | {"dist": {"tarball": f"https://{request.host}{path}/-/1.0.0.tgz"}}
        request.send_json(
            MANIFEST | {"dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        )
    elif path == "/@lab/package/-/1.0.0.tgz":
        _send_file(request, build_tarball())
    elif path.startswith(("/-/npm/v1/security/", "/@lab/")):
        request.read_body()
        request.send_json({})
    elif path == "/simple/labpackage/":
        files = json.loads(Path("/lab/plan.json").read_text())["registries"]["python"][-1]
        request.start_response(content_type="text/html")
        request.wfile.write(f'<a href="{files}/packages/{WHEEL}">{WHEEL}</a>'.encode())
    elif path == f"/packages/{WHEEL}":
        _send_file(request, build_wheel())
    else:
        return _send_published_file(request, path)
    return True


def _send_published_file(request, path):
    file = _PUBLISHED / path.strip("/")
    if os.path.isfile(file / "index.json"):
        request.send_json(json.loads((file / "index.json").read_bytes()))
    elif os.path.isfile(file / "index.html"):
        request.start_response(content_type="text/html")
        request.wfile.write((file / "index.html").read_bytes())
    elif ".." not in path and os.path.isfile(file):
        _send_file(request, file.read_bytes())
    else:
        return False
    return True


def _send_file(request, content):
    request.start_response(200, "application/octet-stream", [("Content-Length", len(content))])
    request.wfile.write(content)


def build_tarball():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in (
            ("package.json", json.dumps(MANIFEST)),
            ("index.js", "console.log(42)"),
        ):
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def build_wheel():
    buffer, info = io.BytesIO(), "labpackage-1.0.dist-info"
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("labpackage.py", "print(42)")
        archive.writestr(
            f"{info}/METADATA", "Metadata-Version: 2.1\nName: labpackage\nVersion: 1.0\n"
        )
        archive.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr(f"{info}/RECORD", "")
    return buffer.getvalue()
