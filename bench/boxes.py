"""A box that runs for the duration of a benchmark."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from scripts.lab_images import BOX_IMAGE
from tests.lab.box import Box
from tests.lab.network import Lab


@contextmanager
def run_box(lab: Lab, env: Mapping[str, str], image: str = BOX_IMAGE) -> Iterator[Box]:
    with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        box = Box(lab, directory, env, {"image": image})
        try:
            yield box.up("web")
        finally:
            box.remove_stack()
