"""Files that a host executes automatically or on a routine command. They are only reported."""

import json
import re
import tomllib
from collections.abc import Callable
from typing import Any

# Each pattern matches a path suffix. A directory's own name matches too: it may be a symlink.
_CATEGORY_PATTERNS = {
    "an editor task": r"\.vscode/(tasks|launch)\.json|\.zed/(tasks|debug)\.json|\.run/.*\.run\.xml",
    "editor settings": r"\.vscode(/(settings|extensions)\.json)?|[^/]*\.code-workspace"
    r"|\.(idea|zed|helix)(/.*)?|\.(exrc|nvimrc|vimrc|lvimrc|nvim\.lua|lazy\.lua)"
    r"|\.dir-locals(-2)?\.el|[^/]*\.sublime-project",
    "a shell's settings for this directory": r"\.envrc(\.[^/]*)?|\.(autoenv|autoenv\.zsh|rvmrc)"
    r"|\.?mise(\.[^/]*)?\.toml|\.(config/)?mise(/.*)?|\.tool-versions"
    r"|(flake|shell|devenv)\.nix|devbox\.json|\.(gdbinit|lldbinit|rprofile)",
    "an agent's MCP servers": r"\.mcp\.json|\.(vscode|cursor|github)/mcp\.json",
    "an agent's settings": r"\.claude(/(settings[^/]*\.json|(hooks|commands|agents|skills)(/.*)?))?"
    r"|\.(codex|gemini|cursor|windsurf|opencode|claude-plugin)(/.*)?|opencode\.jsonc?"
    r"|\.github/(hooks|copilot)(/.*)?|\.aider\.conf\.yml",
    "a dev container": r"\.devcontainer(\.json|/.*)?",
    "a container or virtual machine": r"(docker-)?compose(\.[^/]*)?\.ya?ml|vagrantfile|tiltfile",
    "a CI job": r"\.github(/(workflows|actions)(/.*)?)?|\.(gitlab-ci|travis|drone)\.yml"
    r"|\.(circleci|buildkite|woodpecker)(/.*)?|\.(forgejo|gitea)/workflows(/.*)?"
    r"|jenkinsfile|(azure|bitbucket)-pipelines\.yml",
    "a git hook manager's script": r"\.(husky|githooks|lefthook)(/.*)?|\.pre-commit-config\.yaml"
    r"|\.?lefthook(-local)?\.(ya?ml|toml|json)|\.lintstagedrc[^/]*|lint-staged\.config\.[^/]*",
    "package scripts": r"package\.json|composer\.json|deno\.jsonc?|pyproject\.toml",
    "a package manager's settings": r"\.npmrc|\.yarnrc(\.yml)?|\.yarn/(releases|plugins)(/.*)?"
    r"|\.pnpmfile\.[cm]js|bunfig\.toml|\.cargo(/config(\.toml)?)?|\.mvn(/.*)?",
    "a Makefile": r"(gnu)?makefile|[^/]*\.mk",
    "a build script": r"\.?justfile|taskfile(\.dist)?\.ya?ml|rakefile|gemfile|setup\.py|build\.rs"
    r"|noxfile\.py|tox\.ini|gradlew|mvnw|(build|settings)\.gradle(\.kts)?|cmakelists\.txt",
}
_PATTERN = re.compile(
    "(?:^|/)(?:"
    + "|".join(
        f"(?P<k{index}>{suffix})" for index, suffix in enumerate(_CATEGORY_PATTERNS.values())
    )
    + r")\Z",
    # The host's file system may ignore case.
    re.IGNORECASE | re.DOTALL,
)
_PACKAGE_KEYS = ("scripts", "packageManager", "husky", "simple-git-hooks", "lint-staged")
_PYTHON_TOOLS = ("hatch", "pdm", "poe", "taskipy", "tox", "pixi")


def classify_host_file(relative_path: str) -> str | None:
    match = _PATTERN.search(relative_path)
    return list(_CATEGORY_PATTERNS)[int(match.lastgroup[1:])] if match and match.lastgroup else None


def changes_executable_part(relative_path: str, before: bytes, after: bytes) -> bool:
    """Pass b"" for a file that does not exist. Any change to an unparsable file counts."""
    old, new = (extract_executable_part(relative_path, content) for content in (before, after))
    return old != new


def is_parsed(relative_path: str) -> bool:
    """Return whether only a part of the file can make a host run something."""
    return relative_path.rpartition("/")[2].lower() in _EXTRACTORS


def extract_executable_part(relative_path: str, content: bytes) -> object:
    """Return the fields that a host acts on, or all of `content` if it cannot be parsed."""
    extract = _EXTRACTORS.get(relative_path.rpartition("/")[2].lower(), bytes)
    try:
        return extract(content)
    except (ValueError, AttributeError, RecursionError):
        return content


def _make_json_extractor(*keys: str) -> Callable[[bytes], Any]:
    def extract_fields(text: bytes) -> list[Any]:
        fields = json.loads(text or b"{}")
        return [fields.get(key) or None for key in keys]

    return extract_fields


def _extract_pyproject_fields(text: bytes) -> list[Any]:
    fields = tomllib.loads(text.decode())
    return [fields.get("build-system"), *map(fields.get("tool", {}).get, _PYTHON_TOOLS)]


_EXTRACTORS: dict[str, Callable[[bytes], Any]] = {
    "package.json": _make_json_extractor(*_PACKAGE_KEYS),
    "composer.json": _make_json_extractor("scripts", "config"),
    "deno.json": _make_json_extractor("tasks"),
    "pyproject.toml": _extract_pyproject_fields,
}
