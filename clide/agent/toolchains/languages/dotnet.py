"""Reads global.json's SDK version, and the target frameworks of project files."""

import re
from contextlib import suppress
from pathlib import Path

from clide.agent.toolchains import store, versions
from clide.agent.toolchains.model import Launch, Requirement

# By `rollForward`: the leading components that must match. The others keep the feature band.
_FIXED_COMPONENT_COUNTS = {"feature": 2, "latestfeature": 2, "minor": 1, "latestminor": 1}


def read_requirement(path: Path, text: str) -> Requirement | None:
    if path.name == "global.json":
        return _read_global_json(text)
    text = re.sub(r"<!--[\s\S]*?(?:-->|\Z)", "", text)
    frameworks = " ".join(re.findall(r"<TargetFrameworks?\b[^<>]*>([^<]*)", text))
    targets = re.findall(r"\bnet(?:coreapp)?(\d{1,2}\.\d)", frameworks)
    # A program runs only on its own major version of the runtime.
    newest_target = max(targets, key=versions.split_version, default=None)
    return Requirement(f"{newest_target}.*", is_hint=True) if newest_target else None


def configure_launch(launch: Launch) -> None:
    if launch.prefix is None:
        return
    root = Path(launch.argv[0]).parent
    _register_runtimes(root)
    # dotnet refuses an SDK that global.json excludes, so a substitute also gets the requested name.
    spec = launch.requirement.spec if launch.requirement else "*"
    requested_version = versions.split_version(spec)
    if len(requested_version) == 3 and not versions.filter_versions(spec, [launch.version]):
        with suppress(FileExistsError):
            (root / "sdk" / ".".join(map(str, requested_version))).symlink_to(launch.version)


def _register_runtimes(root: Path) -> None:
    """A global tool starts without a shim, and finds this directory through /etc/dotnet."""
    for directory in (*root.glob("host/fxr/*"), *root.glob("shared/*/*")):
        link = store.get_store_directory() / "dotnet" / directory.relative_to(root)
        link.parent.mkdir(parents=True, exist_ok=True)
        if not link.exists():
            link.unlink(missing_ok=True)
            with suppress(FileExistsError):
                link.symlink_to(directory)


def _read_global_json(text: str) -> Requirement | None:
    """The file may have comments and trailing commas, which `json` rejects."""
    text = re.sub(r'("(?:[^"\\\n]|\\.)*")|//.*|/\*[\s\S]*?(?:\*/|\Z)', r"\1", text)
    sdk_match = re.search(r'"sdk"\s*:\s*\{([^}]*)', text)
    settings = dict(re.findall(r'"(\w+)"\s*:\s*"([^"]*)"', sdk_match[1] if sdk_match else ""))
    if "version" not in settings:
        return None
    version = versions.parse_version_prefix(settings["version"]).removesuffix(".*")
    policy = settings.get("rollForward", "patch").lower()
    if policy in ("major", "latestmajor"):
        return Requirement(f">={version}")
    if policy in _FIXED_COMPONENT_COUNTS:
        return Requirement(versions.build_range(version, _FIXED_COMPONENT_COUNTS[policy]))
    components = versions.split_version(version)
    if policy == "disable" or len(components) != 3:
        return Requirement(f"{version}.*")
    major, minor, patch = components
    return Requirement(f">={version},<{major}.{minor}.{patch // 100 * 100 + 100}")
