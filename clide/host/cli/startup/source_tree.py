"""The source that images are built from: this checkout, or the copy bundled in a wheel."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[3]
_BUNDLED_DIRECTORY = PACKAGE_DIRECTORY / "bundled"
ROOT = _BUNDLED_DIRECTORY if _BUNDLED_DIRECTORY.is_dir() else PACKAGE_DIRECTORY.parent


def read_version() -> str:
    """A checkout is not an installed distribution, and a wheel has no pyproject.toml."""
    if ROOT == _BUNDLED_DIRECTORY:
        from importlib import metadata

        return metadata.version("clide")
    import tomllib

    return str(tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"])


@contextmanager
def open_build_context() -> Iterator[Path]:
    if ROOT != _BUNDLED_DIRECTORY:
        yield ROOT
        return
    with tempfile.TemporaryDirectory() as temp_directory:
        context = Path(temp_directory, "clide")
        ignore = shutil.ignore_patterns(_BUNDLED_DIRECTORY.name, "__pycache__")
        shutil.copytree(_BUNDLED_DIRECTORY, context, ignore=ignore)
        shutil.copytree(PACKAGE_DIRECTORY, context / PACKAGE_DIRECTORY.name, ignore=ignore)
        yield context
