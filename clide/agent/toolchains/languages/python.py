"""Reads .python-version and the manifests' ranges, and lets pip work without an environment."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from clide.agent.toolchains import python_requests, store
from clide.agent.toolchains.model import Launch, Requirement
from clide.runtime import paths
from clide.util import console
from clide.util.atomic_files import get_process_temp_name, write_atomically
from clide.util.errors import quote_text

_VERSIONED_COMMAND = re.compile(r"python(\d\.\d+)")
# As pyenv, uv and Heroku write them: 3.11.4/envs/app, 3.13t, 3.14-dev, pypy3.9-7.3.15, cpython@3.
_REQUEST = re.compile(
    r"(?:(?P<implementation>c?python|pypy)[-@]?)?v?(?P<version>\d(?:\.\d{1,9}){0,2})"
    r"(?P<prerelease>(?:a|b|rc)\d+)?(?P<variant>t|\+freethreaded)?(?:\.[x*])?(?:[-/].*)?"
)
# conda-forge builds no later PyPy.
_LAST_PYPY_VERSIONS = {"3.8": "3.8.16", "3.9": "3.9.18"}
# How uv, findpython (Poetry, PDM), CMake and Pipenv query every python3.X on PATH.
_PROBE_PREFIXES = (
    *("-I -B -c", "-Ic ", "-EsSc ", "-V"),
    *("-c import sys; sys.stdout.write(", "-c import sys; print('.'.join([str(i) for"),
)
# The resolver's subshell, the shim, the tool, and a helper process of the tool.
_ANCESTOR_COUNT = 4
_USER_SCRIPT_HOOK = Path(__file__).with_name("python_user_scripts.py")


def parse_request(text: str) -> Requirement | None:
    """Return None if `text` names no version of CPython or PyPy."""
    if text in ("system", "latest", "default", "any", "python", "cpython"):
        return Requirement("*")
    if re.match(r"[<>=~!]", text):
        return Requirement(python_requests.convert_specifier(text))
    if not (match := _REQUEST.fullmatch("pypy3" if text == "pypy" else text)):
        return None
    version = match["version"]
    spec = version + (match["prerelease"] or ".*")
    if match["implementation"] == "pypy":
        series = ".".join(version.split(".")[:2]) if "." in version else "3.9"
        return Requirement(
            _LAST_PYPY_VERSIONS.get(series, f"{series}.*"), packages=(f"pypy{series}",)
        )
    return Requirement(
        spec, packages=("python-freethreading =={version}",) if match["variant"] else ()
    )


def parse_version(text: str) -> str:
    requirement = parse_request(text)
    if requirement is None or requirement.packages:
        raise ValueError(f"{quote_text(text)} is not a version such as 3.12 or 3.12.4")
    return requirement.spec


def read_requirement(path: Path, text: str) -> Requirement | None:
    if path.name == ".python-version":
        return _read_version_file(path, text)
    if path.name == "setup.cfg":
        specifiers = re.findall(r"(?m)^python_requires *[=:](.*?)(?:#.*)?$", text)
    elif path.name == "setup.py":
        specifiers = re.findall(r"""\bpython_requires *= *["']([^"'\n]+)["']""", text)
    else:
        specifiers = python_requests.read_toml_strings(
            path,
            text,
            *("project.requires-python", "tool.poetry.dependencies.python"),
            *("requires.python_full_version", "requires.python_version"),
        )
    return python_requests.convert_to_hint(specifiers)


def _read_version_file(path: Path, text: str) -> Requirement | None:
    """`python` is the first version. The others are available as python3.X."""
    lines = [entry for line in text.splitlines() if (entry := line.partition("#")[0].strip())]
    for line in lines:
        if requirement := parse_request(line) or parse_request(re.split(r"[\s:]", line)[0]):
            return requirement
    if lines:
        console.print_message(
            f"Ignoring {quote_text(lines[0])} in {quote_text(str(path))}, which is not a version of"
            " CPython or PyPy. Write one, such as 3.12, on the next line."
        )
    return None


def apply_command(requirement: Requirement | None, command: str) -> Requirement | None:
    """python3.X is the project's interpreter if that is a 3.X, and otherwise any 3.X."""
    if not (match := _VERSIONED_COMMAND.fullmatch(command)):
        is_python2 = requirement is not None and requirement.spec.startswith("2.")
        return None if is_python2 and "3" in command else requirement
    if requirement and re.fullmatch(rf"{re.escape(match[1])}\.[\w.*]+", requirement.spec):
        return requirement
    return Requirement(f"{match[1]}.*")


def is_probe(command: str, arguments: Sequence[str]) -> bool:
    match = _VERSIONED_COMMAND.fullmatch(command)
    if not (match and " ".join(arguments).startswith(_PROBE_PREFIXES)):
        return False
    return not _is_requested_by_caller(match[1])


def _is_requested_by_caller(series: str) -> bool:
    """True under `poetry env use 3.11`, `pdm use 3.11` or `pipenv --python 3.11`."""
    request = re.compile(
        rf"\0(?:use(?:\0-[\w-]+)*\0|--python[\0=])(?:python)?{re.escape(series)}[\0.]"
    )
    pid = os.getppid()
    with suppress(OSError):
        for _ in range(_ANCESTOR_COUNT):
            if request.search(os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes())):
                return True
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return False


def write_user_script_hooks(prefix: Path) -> None:
    """Make this interpreter and the image's load _USER_SCRIPT_HOOK for a script in ~/.local/bin."""
    user_base = store.get_home_directory() / ".local"
    line = (
        f"import os, sys; ''.join(getattr(sys, 'argv', [])[:1]).startswith({f'{user_base}/bin/'!r})"
        f" and os.path.exists({str(_USER_SCRIPT_HOOK)!r}) and __import__('runpy').run_path("
        f"{str(_USER_SCRIPT_HOOK)!r})['select_interpreter']({str(paths.SHIMS / 'python3')!r})\n"
    )
    for library in (*prefix.glob("lib/python3.*"), *Path("/usr/lib").glob("python3.*")):
        if not library.is_symlink():
            directory = user_base / "lib" / library.name / "site-packages"
            directory.mkdir(parents=True, exist_ok=True)
            hook_file = directory / "clide-scripts.pth"
            write_atomically(hook_file, line.encode(), temp_name=get_process_temp_name())


def configure_launch(launch: Launch) -> None:
    # pip then installs into ~/.local, as for the image's Python, and its scripts are on PATH.
    # Its `user` option would break `--target` and `--prefix`.
    for directory in launch.prefix.glob("lib/*/site-packages") if launch.prefix else ():
        directory.chmod(0o555)
    if launch.prefix or launch.command.startswith("pip"):
        with suppress(OSError):
            write_user_script_hooks(launch.prefix or Path("/usr"))
    virtual_environment = os.environ.get("VIRTUAL_ENV")
    # The shim is reached if the activated environment has no pip, as those of uv do not.
    if launch.command.startswith("pip") and virtual_environment:
        launch.argv = ["/usr/bin/pip", "--python", f"{virtual_environment}/bin/python"]
