import pytest

from clide.util.atomic_files import write_atomically
from clide.util.file_versions import CachedFile


def test_cached_file_parses_each_version_once_and_fails_if_missing(tmp_path):
    path, parsed_texts = tmp_path / "file", []
    cached_file = CachedFile(path, lambda text: parsed_texts.append(text) or int(text))
    for value in (1, 2):
        write_atomically(path, b"%d" % value)
        assert [cached_file.get_value(), cached_file.get_value()] == [value, value]
    assert parsed_texts == ["1", "2"]
    path.unlink()
    with pytest.raises(FileNotFoundError):
        cached_file.get_value()
