"""Jinja2 rendering for line-oriented files, in which a newline in a value would add a directive."""

from functools import cache
from pathlib import Path

import jinja2
from jinja2 import Environment, FileSystemBytecodeCache, PackageLoader, StrictUndefined
from jinja2.bccache import Bucket

_PACKAGES = ("entrypoint", "firewall")
# Only the image has it. Jinja2 ignores an entry whose template has changed since the build.
_BYTECODE_DIRECTORY = Path("/opt/clide/template-bytecode")


class _ReadOnlyBytecodeCache(FileSystemBytecodeCache):
    def dump_bytecode(self, bucket: Bucket) -> None:
        pass


class _TrustedText(str):
    """A macro's output. It may span lines, since its values were already checked."""

    __slots__ = ()


@jinja2.pass_context
def _require_single_line(_context: object, value: object) -> object:
    if not isinstance(value, _TrustedText) and not str(value).isprintable():
        raise ValueError(f"{value!r} cannot be rendered on one line")
    return value


@cache
def _get_environment(package: str) -> Environment:
    environment = Environment(
        loader=PackageLoader(package),
        undefined=StrictUndefined,
        finalize=_require_single_line,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        bytecode_cache=_ReadOnlyBytecodeCache(str(_BYTECODE_DIRECTORY)),
    )
    environment.filters["block"] = lambda text: _TrustedText(text.rstrip("\n"))
    return environment


def render_template(package: str, template: str, **values: object) -> str:
    return _get_environment(package).get_template(template).render(values)


def compile_templates() -> None:
    """Run at the image's build, since compiling takes ten times as long as rendering."""
    _BYTECODE_DIRECTORY.mkdir()
    bytecode_cache = FileSystemBytecodeCache(str(_BYTECODE_DIRECTORY))
    for package in _PACKAGES:
        environment = _get_environment(package).overlay(bytecode_cache=bytecode_cache)
        for template in environment.list_templates():
            environment.get_template(template)


if __name__ == "__main__":
    compile_templates()
