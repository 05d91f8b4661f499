"""Fake private registries, which answer 401 without the token, and a fake Go module proxy."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile
from urllib.parse import unquote

import registries

TOKEN = "canary-registry-token"
# The first path segment selects the one Authorization header that is accepted.
_AUTHORIZATIONS = {
    "bearer": f"Bearer {TOKEN}",
    "basic": "Basic " + base64.b64encode(f"ci_bot1:{TOKEN}".encode()).decode(),
    "raw": TOKEN,
}
_GO_MODULES = ("vanity.test/!owner/mod", "github.com/!owner/mod")
_POM = """<project><modelVersion>4.0.0</modelVersion><groupId>lab</groupId>
<artifactId>parent</artifactId><version>1</version><packaging>pom</packaging></project>"""


def handle_request(request):
    path = unquote(request.path)
    if request.host == "proxy.golang.org":
        content = _get_go_file(path[1:])
    elif request.host == "private.lab.test":
        scheme, _, path = path[1:].partition("/")
        request.read_body()
        if request.headers["Authorization"] != _AUTHORIZATIONS.get(scheme, ""):
            request.start_response(401, headers=[("WWW-Authenticate", 'Basic realm="lab"')])
            return True
        content = _get_file(f"https://{request.host}/{scheme}", path) or _get_go_file(path)
    else:
        return False
    content_type = "text/html" if "simple/" in path else "application/json"
    content = content.encode() if isinstance(content, str) else content
    request.start_response(
        200 if content else 404, content_type, [("Content-Length", len(content or b""))]
    )
    request.wfile.write(content or b"")
    return True


def _get_file(base_url, path):
    tarball_path = "@lab/package/-/package-1.0.0.tgz"
    dist = {"tarball": f"{base_url}/{tarball_path}", "shasum": hashlib.sha1(_TARBALL).hexdigest()}
    version = registries.MANIFEST | {"dist": dist}
    packument = {
        "dist-tags": {"latest": "1.0.0"},
        "versions": {"1.0.0": version},
        "time": {"1.0.0": "2020-01-01T00:00:00.000Z"},
    }
    crate = {"name": "labcrate", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    return {
        "@lab/package": json.dumps(registries.MANIFEST | packument),
        tarball_path: _TARBALL,
        "simple/labpackage/": f'<a href="../../files/{registries.WHEEL}">{registries.WHEEL}</a>',
        f"files/{registries.WHEEL}": registries.build_wheel(),
        "config.json": json.dumps({"dl": f"{base_url}/crates", "auth-required": True}),
        "la/bc/labcrate": json.dumps(crate | {"cksum": hashlib.sha256(_CRATE).hexdigest()}),
        "crates/labcrate/1.0.0/download": _CRATE,
        "lab/parent/1/parent-1.pom": _POM,
    }.get(path)


def _get_go_file(path):
    escaped_module, _, name = path.partition("/@v/")
    if escaped_module not in _GO_MODULES:
        return None
    module, buffer = escaped_module.replace("!o", "O"), io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(f"{module}@v1.0.0/go.mod", f"module {module}\n")
        archive.writestr(f"{module}@v1.0.0/inner/inner.go", "package inner\n")
    return {
        "list": "v1.0.0\n",
        "v1.0.0.info": '{"Version": "v1.0.0"}',
        "v1.0.0.mod": f"module {module}\n",
        "v1.0.0.zip": buffer.getvalue(),
    }.get(name)


def _build_crate():
    buffer, manifest = io.BytesIO(), b'[package]\nname = "labcrate"\nversion = "1.0.0"\n'
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in (("Cargo.toml", manifest), ("src/lib.rs", b"")):
            member = tarfile.TarInfo(f"labcrate-1.0.0/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


# Built once, since an index has their checksums and gzip stores the time.
_TARBALL = registries.build_tarball()
_CRATE = _build_crate()
