"""Reads .nvmrc, .node-version and package.json, selects npm, and gives node-gyp its headers."""

import json
import re
from contextlib import suppress
from pathlib import Path

from clide.agent.toolchains import package_json, resolver, store, version_files, versions
from clide.agent.toolchains.languages import npm
from clide.agent.toolchains.model import Launch, Requirement
from clide.agent.toolchains.npm_ranges import convert_npm_range
from clide.runtime import paths

_IMAGE_PREFIX = Path("/opt/tools")
# The first is Node.js 4, and each later one is two major versions newer.
_LTS_NAMES = (
    *("argon", "boron", "carbon", "dubnium", "erbium", "fermium", "gallium", "hydrogen", "iron"),
    *("jod", "krypton", "lithium"),
)
# The image's Node.js, which is an LTS release, satisfies these.
_ANY_VERSION_ALIASES = ("node", "current", "default", "system", "lts/*", "lts/latest")
# node-gyp downloads headers whose `installVersion` is below its own, which is 11.
_HEADERS_INSTALL_VERSION = "1000\n"


def parse_version(text: str) -> str:
    alias = re.sub(r"^lts[-_]", "lts/", text.lower())
    if alias in _ANY_VERSION_ALIASES:
        return "*"
    name = alias.removeprefix("lts/")
    if re.fullmatch(r"-[1-9]", name):
        name = _LTS_NAMES[int(name) - 1]
    if name in _LTS_NAMES:
        return f"{4 + 2 * _LTS_NAMES.index(name)}.*"
    if re.match(r"[<>=~^]", text):
        return convert_npm_range(text)
    return versions.parse_version_prefix(alias)


def read_requirement(path: Path, text: str) -> Requirement | None:
    if path.name == "package.json":
        return package_json.read_requirement(path, text, "node")
    for line in text.splitlines():
        version = line.partition("#")[0].strip()
        # nvm reserves lines of the form KEY=VALUE.
        if version and not re.match(r"\w+ *=", version):
            return Requirement(parse_version(version))
    return None


def configure_launch(launch: Launch) -> None:
    prefix = launch.prefix or _IMAGE_PREFIX
    with suppress(OSError):
        link_headers(prefix, store.get_home_directory() / ".cache/node-gyp")
    # The node-gyp of these releases opens files in a mode that Python 3.11 removed.
    if launch.prefix and versions.split_version(launch.version) < (16,):
        launch.default_variables["NODE_GYP_FORCE_PYTHON"] = str(paths.SHIMS / "python3.9")
    if launch.command in npm.TOOLCHAIN.commands:
        _select_npm(launch, prefix)


def link_headers(prefix: Path, cache_directory: Path) -> None:
    """Fill node-gyp's cache. Its `nodedir` option would also override Electron's `--target`."""
    header = (prefix / "include/node/node_version.h").read_text()
    version = ".".join(re.findall(r"#define NODE_(?:MAJOR|MINOR|PATCH)_VERSION (\d+)", header))
    directory = cache_directory / version
    # conda-forge keeps the headers of libuv, OpenSSL and zlib outside include/node.
    for link in (directory / "include", directory / "deps/uv/include"):
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.exists():
            link.unlink(missing_ok=True)
            link.symlink_to(prefix / "include")
    (directory / "installVersion").write_text(_HEADERS_INSTALL_VERSION)


def _select_npm(launch: Launch, prefix: Path) -> None:
    if not (requirement := version_files.find_requirement(npm.TOOLCHAIN, launch.files)):
        return
    bundled_manifest = json.loads((prefix / "lib/node_modules/npm/package.json").read_bytes())
    if not versions.filter_versions(requirement.spec, [bundled_manifest["version"]]):
        npm_launch = resolver.resolve_launch(npm.TOOLCHAIN, launch.command, launch.files)
        launch.argv = npm_launch.argv
        launch.path[:0] = npm_launch.path if npm_launch.prefix else []
