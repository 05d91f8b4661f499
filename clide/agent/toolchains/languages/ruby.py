"""Reads .ruby-version, the Gemfile's `ruby` directive and a gemspec's `required_ruby_version`."""

import re
from pathlib import Path

from clide.agent.toolchains import store, versions
from clide.agent.toolchains.model import Launch, Requirement
from clide.util.locks import acquire_lock

_SUBSTITUTE_PATCH = Path(__file__).with_name("ruby_substitute.rb")
_DIRECTIVE = r"(?m)^[ \t]*(?:ruby[ \t(]+(?=[\"'])|\w+\.required_ruby_version[ \t]*=)([^#\n]*)"
_CONSTRAINT = rf"[\"'][ \t]*(~>|[<>!]?=|[<>])?[ \t]*({versions.VERSION_PATTERN})[^\"']*[\"']"


def parse_version(text: str) -> str:
    return versions.parse_version_prefix(text.removeprefix("ruby-").partition("@")[0])


def read_requirement(path: Path, text: str) -> Requirement | None:
    if path.name == ".ruby-version":
        version = versions.read_version_line(text)
        return Requirement(parse_version(version)) if version else None
    if not (directive := re.search(_DIRECTIVE, text)):
        return None
    # Options such as `engine_version:` follow the constraints.
    constraints = re.findall(_CONSTRAINT, re.split(r",\s*:?[a-z]", directive[1])[0])
    spec = ",".join(_convert_constraint(*constraint) for constraint in constraints)
    return Requirement(spec, is_hint=True) if spec else None


def configure_launch(launch: Launch) -> None:
    if launch.prefix is None:
        return
    _share_gem_executables(launch.prefix)
    if launch.requirement and not versions.filter_versions(
        launch.requirement.spec, [launch.version]
    ):
        launch.default_variables["RUBYOPT"] = f"-r{_SUBSTITUTE_PATCH}"


def _share_gem_executables(prefix: Path) -> None:
    """Make gems put their executables on PATH, as stubs that run the directory's Ruby."""
    shared_directory = store.get_home_directory() / ".gem/bin"
    shared_directory.mkdir(parents=True, exist_ok=True)
    bin_directory = prefix / "share/rubygems/bin"
    with acquire_lock(prefix):
        if bin_directory.is_symlink():
            return
        (prefix / "etc").mkdir(exist_ok=True)
        with open(prefix / "etc/gemrc", "a") as gemrc:
            gemrc.write("\ncustom_shebang: /usr/bin/env ruby\n")
        bin_directory.parent.mkdir(parents=True, exist_ok=True)
        if bin_directory.exists():
            bin_directory.rename(bin_directory.with_name("packaged-bin"))
        bin_directory.symlink_to(shared_directory)


def _convert_constraint(operator: str, version: str) -> str:
    if operator == "~>":
        return versions.build_range(version, version.count("."))
    return f"{version}.*" if operator in ("", "=") else operator + version
