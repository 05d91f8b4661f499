"""Creates files below one directory. Each path component is opened separately, with O_NOFOLLOW."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from clide.lib.chat.attachment_limits import MAX_DUPLICATE_NAME_COUNT
from clide.util.errors import ConflictError, quote_text
from clide.util.file_names import generate_candidate_names, sanitize_file_name

_DIRECTORY_OPEN_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class InboxDirectory:
    def __init__(self, root: Path, components: tuple[str, ...]) -> None:
        self._root, self._components = root, components
        self.path = root.joinpath(*components)
        # Cached, or a zip whose members share one name would take millions of attempts.
        self._candidate_names: dict[tuple[str, str], Iterator[str]] = {}

    def add_file(self, name: str, content: Iterable[bytes]) -> Path:
        with self._open_directory() as dir_fd:

            def create_entry(unique_name: str) -> None:
                def open_in_directory(path: str, flags: int) -> int:
                    return os.open(path, flags, dir_fd=dir_fd)

                file = open(unique_name, "xb", opener=open_in_directory)  # noqa: SIM115 - closing it may fail too
                try:
                    with file:
                        os.fchmod(file.fileno(), 0o644)
                        file.writelines(content)
                except BaseException:
                    os.unlink(unique_name, dir_fd=dir_fd)
                    raise

            return self.path / self._create_with_unique_name(name, create_entry)

    def add_subdirectory(self, name: str) -> "InboxDirectory":
        with self._open_directory() as dir_fd:
            unique_name = self._create_with_unique_name(
                name, lambda unique_name: os.mkdir(unique_name, dir_fd=dir_fd)
            )
        return InboxDirectory(self._root, (*self._components, unique_name)).make_readable()

    def make_readable(self) -> "InboxDirectory":
        with self._open_directory() as dir_fd:
            os.fchmod(dir_fd, 0o755)
        return self

    @contextmanager
    def _open_directory(self) -> Iterator[int]:
        dir_fd = os.open(self._root, _DIRECTORY_OPEN_FLAGS)
        try:
            for component in self._components:
                dir_fd, parent_fd = os.open(component, _DIRECTORY_OPEN_FLAGS, dir_fd=dir_fd), dir_fd
                os.close(parent_fd)
            yield dir_fd
        finally:
            os.close(dir_fd)

    def _create_with_unique_name(self, name: str, create_entry: Callable[[str], None]) -> str:
        candidates = islice(generate_candidate_names(name), MAX_DUPLICATE_NAME_COUNT)
        for unique_name in self._candidate_names.setdefault(sanitize_file_name(name), candidates):
            with suppress(FileExistsError):
                create_entry(unique_name)
                return unique_name
        error_message = (
            f"There are already {MAX_DUPLICATE_NAME_COUNT:,} files named {quote_text(name)}."
            " Rename it."
        )
        raise ConflictError(error_message)
