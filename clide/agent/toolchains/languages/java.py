"""Reads the JDK's feature release from .java-version, .sdkmanrc, or a Maven or Gradle build.

Vendors number their patch releases differently, so only the feature release counts.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from clide.agent.toolchains import jvm_wrappers, store, version_files, versions
from clide.agent.toolchains.model import Launch, Requirement
from clide.util.errors import quote_text

_LTS_RELEASES = (8, 11, 17, 21, 25)
_FIRST_JDK_WITH_RELEASE_OPTION = 9
_LEVEL = r"(?:1[._])?(\d{1,2})\b"
_MAVEN_LEVEL_TAGS = (
    *("maven.compiler.release", "maven.compiler.source", "maven.compiler.target", "java.version"),
    *("release", "source", "target"),
)
_MAVEN_MINIMUM = (
    r"<requireJavaVersion>(?:(?!</requireJava)[\s\S]){0,500}?<version>\s*\[?([^<,\])]+)"
)
_GRADLE_TOOLCHAIN = rf"(?:JavaLanguageVersion\.of|jvmToolchain)\(\s*[\"']?{_LEVEL}"
_GRADLE_LEVEL = (
    r"(?:sourceCompatibility|targetCompatibility|options\.release|jvmTarget)(?:\.set)?[ \t=(]+"
    rf"(?:JavaVersion\.VERSION_|JavaVersion\.toVersion\(|JvmTarget\.JVM_)?[\"']?{_LEVEL}"
)
# The first Gradle version that runs on each LTS release, from Gradle's compatibility matrix.
_FIRST_GRADLE_BY_RELEASE = {8: (0,), 11: (5, 0), 17: (7, 3), 21: (8, 5)}
_FIRST_GRADLE_THAT_NEEDS_17 = (9,)


def parse_version(text: str) -> str:
    """Accepts `17`, `1.8`, `temurin-17.0.9+9`, `openjdk64-11.0.2`, `21.0.1-tem` and the like."""
    if text in ("latest", "lts"):
        return "*" if text == "latest" else f"{_LTS_RELEASES[-1]}.*"
    match = re.search(r"(?:\+java|\.r)(\d{1,2})\b", text) or re.search(
        r"(?:^|-)(?:1\.)?(\d{1,2})(?!\d)", text
    )
    if not match:
        raise ValueError(f"{quote_text(text)} is not a Java version such as 21 or temurin-21.0.2")
    return f"{match[1]}.*"


def read_requirement(path: Path, text: str) -> Requirement | None:
    if path.name == ".java-version":
        version = versions.read_version_line(text)
    elif path.name == ".sdkmanrc":
        version = version_files.read_property(text, "java")
    elif path.name == "gradle-daemon-jvm.properties":
        version = version_files.read_property(text, "toolchainVersion")
    else:
        release = (
            _read_maven_release(text) if path.name == "pom.xml" else _read_gradle_release(text)
        )
        return Requirement(f"{release}.*", is_hint=True) if release else None
    return Requirement(parse_version(version)) if version else None


def adjust_requirement(
    requirement: Requirement | None, files: Sequence[Path]
) -> Requirement | None:
    """Unless a file pins the JDK, select one that the Gradle wrapper's version runs on."""
    wrapper = next((path for path in files if path.name == "gradle-wrapper.properties"), None)
    if wrapper is None or (requirement and not requirement.is_hint):
        return requirement
    gradle_version = versions.split_version(
        jvm_wrappers.read_wrapper_version(version_files.read_text(wrapper)) or ""
    )
    if requirement is None and gradle_version:
        release = max(
            release
            for release, first_version in _FIRST_GRADLE_BY_RELEASE.items()
            if gradle_version >= first_version
        )
        return Requirement(f"{release}.*", is_hint=True)
    is_below_17 = requirement and versions.split_version(requirement.spec) < (17,)
    if is_below_17 and gradle_version >= _FIRST_GRADLE_THAT_NEEDS_17:
        return Requirement("17.*", is_hint=True)
    return requirement


def configure_launch(launch: Launch) -> None:
    """Set JAVA_HOME, unless it names a JDK that the user installed."""
    java_home = Path(os.environ.get("JAVA_HOME") or "/")
    if (
        java_home.is_relative_to(store.get_store_directory())
        or not (java_home / "release").exists()
    ):
        launch.variables["JAVA_HOME"] = str(Path(launch.argv[0]).resolve().parents[1])


def _read_maven_release(text: str) -> int | None:
    text = re.sub(r"<!--[\s\S]*?(?:-->|\Z)", "", text)
    properties = dict(reversed(re.findall(r"<([\w.-]+)>\s*([^<>\s]+)\s*</", text)))
    # The first element of each name counts: a later one belongs to a profile for newer JDKs.
    values = [properties.get(tag, "") for tag in _MAVEN_LEVEL_TAGS]
    values += re.findall(_MAVEN_MINIMUM, text)[:1]
    values = [
        properties.get(value.strip()[2:-1], "") if "${" in value else value for value in values
    ]
    levels = [int(match[1]) for value in values if (match := re.match(_LEVEL, value))]
    if not levels:
        return None
    has_release = "maven.compiler.release" in properties or "release" in properties
    return _round_up_to_lts(max(*levels, _FIRST_JDK_WITH_RELEASE_OPTION if has_release else 0))


def _read_gradle_release(text: str) -> int | None:
    text = re.sub(r"(?m)(?:^|[ \t])//.*", "", text)
    # Gradle accepts no other release than a toolchain's own.
    if match := re.search(_GRADLE_TOOLCHAIN, text):
        return int(match[1])
    levels = list(map(int, re.findall(_GRADLE_LEVEL, text)))
    if not levels:
        return None
    has_release = "options.release" in text
    return _round_up_to_lts(max(*levels, _FIRST_JDK_WITH_RELEASE_OPTION if has_release else 0))


def _round_up_to_lts(level: int) -> int:
    return next((release for release in _LTS_RELEASES if release >= level), level)
