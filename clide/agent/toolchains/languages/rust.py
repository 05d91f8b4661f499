"""Reads rust-toolchain(.toml), Cargo.toml's `rust-version`, and `cargo +VERSION`."""

import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

from clide.agent.toolchains import conda, store, version_files, versions
from clide.agent.toolchains.model import Launch, Requirement
from clide.agent.toolchains.version_files import get_nested_value
from clide.util import console
from clide.util.errors import InvalidInputError, NotFoundError, quote_text

_UNSTABLE_CHANNELS = ("nightly", "beta")
# The `rust` package already has cargo, clippy, rustfmt and the host's standard library.
_PACKAGE_BY_COMPONENT = {"rust-src": "rust-src =={version}", "rust-analyzer": "rust-analyzer"}
_BUNDLED_COMPONENTS = ("cargo", "clippy", "rust-std", "rustc", "rustfmt")


def parse_version(text: str) -> str:
    """`text` is rustup's CHANNEL[-DATE][-HOST]."""
    channel = text.partition("-")[0]
    return "*" if channel in _UNSTABLE_CHANNELS else versions.parse_version_prefix(channel)


def read_requirement(path: Path, text: str) -> Requirement | None:
    if path.name == "Cargo.toml":
        try:
            manifest = tomllib.loads(text)
        except ValueError:  # Cargo reports it better, and may accept a newer TOML.
            return None
        for keys in (("package",), ("workspace", "package")):
            if isinstance(minimum := get_nested_value(manifest, *keys, "rust-version"), str):
                return Requirement(f">={parse_version(minimum).removesuffix('.*')}", is_hint=True)
        return None
    channel, components, targets = _read_toolchain_file(text)
    packages = [_PACKAGE_BY_COMPONENT[name] for name in components if name in _PACKAGE_BY_COMPONENT]
    packages += [f"rust-std-{target} =={{version}}" for target in targets]
    return Requirement(parse_version(channel), packages=tuple(packages))


def adjust_requirement(requirement: Requirement | None, _: Sequence[Path]) -> Requirement | None:
    if override := os.environ.get("RUSTUP_TOOLCHAIN"):
        try:
            requirement = Requirement(parse_version(override))
        except ValueError as error:
            raise InvalidInputError(
                f"Cannot select a Rust toolchain: {error}, or stable."
            ) from None
    if not (added_names := sorted(path.name for path in _get_added_directory().glob("*"))):
        return requirement
    requirement = requirement or Requirement("*", is_hint=True)
    added = [_PACKAGE_BY_COMPONENT.get(name, f"{name} =={{version}}") for name in added_names]
    return requirement._replace(packages=tuple(dict.fromkeys((*requirement.packages, *added))))


def add_packages(kind: str, names: Sequence[str]) -> None:
    """As `rustup KIND add` does, for every version. `kind` is "target" or "component"."""
    for name in names:
        if kind == "component" and name.removesuffix("-preview") in _BUNDLED_COMPONENTS:
            continue
        package = f"rust-std-{name}" if kind == "target" else name
        is_known = kind == "target" or name in _PACKAGE_BY_COMPONENT
        if not (is_known and re.fullmatch(r"[a-z0-9_.-]+", name) and conda.list_versions(package)):
            raise NotFoundError(
                f"conda-forge has no Rust {kind} {quote_text(name)}. Check the name, or install"
                " rustup with its own installer."
            )
        _get_added_directory().mkdir(parents=True, exist_ok=True)
        (_get_added_directory() / package).touch()
        store.clear_launch_cache()


def _get_added_directory() -> Path:
    """Outside the store, so that a backup includes it."""
    return store.get_home_directory() / ".config/clide/toolchains/rust-packages"


def configure_launch(launch: Launch) -> None:
    toolchain_texts = (
        version_files.read_text(path) for path in launch.files if "rust-toolchain" in path.name
    )
    channel = os.environ.get("RUSTUP_TOOLCHAIN") or next(
        (_read_toolchain_file(text)[0] for text in toolchain_texts), ""
    )
    if channel.startswith("nightly"):
        console.print_message(
            f"conda-forge has no nightly Rust. Using {launch.version}, with unstable features on."
        )
        launch.default_variables["RUSTC_BOOTSTRAP"] = "1"


def _read_toolchain_file(text: str) -> tuple[str, list[str], list[str]]:
    """Return the channel, the components and the targets."""
    if "=" not in re.sub(r"#.*", "", text):
        return versions.read_version_line(text) or "stable", [], []
    document = tomllib.loads(text)
    channel = str(get_nested_value(document, "toolchain", "channel") or "stable")
    components, targets = (
        _require_names(key, get_nested_value(document, "toolchain", key) or [])
        for key in ("components", "targets")
    )
    return channel, components, targets


def _require_names(key: str, value: object) -> list[str]:
    if isinstance(value, list) and all(re.fullmatch(r"[\w.-]+", str(name)) for name in value):
        return [str(name) for name in value]
    raise ValueError(f"`{key}` is {quote_text(str(value))}, not a list of names")
