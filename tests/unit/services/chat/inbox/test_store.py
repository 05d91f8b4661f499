import io
import os
import resource
import stat
import struct
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clide.lib.chat.attachment_limits import (
    MAX_ATTACHMENT_BYTES,
    MAX_EXTRACTED_BYTES,
    MAX_ZIP_MEMBER_COUNT,
)
from clide.services.chat.inbox import store
from clide.services.chat.inbox.directory import InboxDirectory
from clide.services.chat.inbox.store import Inbox, append_attachment_paths
from clide.util.errors import ClideError, ConflictError, InvalidInputError, StorageFullError
from clide.util.sizes import MIB


@pytest.fixture
def root(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def inbox(root):
    return Inbox(root)


def build_zip(*members, method=ZIP_DEFLATED):
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), ZipFile(buffer, "w", method) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return buffer.getvalue()


def patch_zip_entry(data, offset, struct_format, value):
    """Change a field of the first member's central directory entry."""
    changed = bytearray(data)
    struct.pack_into(struct_format, changed, data.index(b"PK\x01\x02") + offset, value)
    return bytes(changed)


def read_tree(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {str(path.relative_to(directory)): path.read_bytes() for path in files}


@pytest.mark.parametrize(
    ("name", "expected_name"),
    [
        ("../../etc/passwd", "passwd"),
        ("C:\\Users\\me\\report 1.pdf", "report_1.pdf"),
        (".bashrc", "file.bashrc"),
        (".env.production.local", "env.production.local"),
        ("..", "file"),
        ("", "file"),
        ("-rf", "rf"),
        ("a\0b\n\x1b[2J.txt", "a_b_2J.txt"),
        ("__init__.py", "__init__.py"),
        ("\ud800x", "x"),
        ("𠀀" * 300 + ".tar.gz", "𠀀" * 50 + ".tar.gz"),
    ],
)
def test_attachment_name_is_sanitized_to_base_name(inbox, root, name, expected_name):
    [path] = inbox.store_files("../discord:1", [(name, b"data")])
    assert (path.parent.parent, path.name, path.read_bytes()) == (root, expected_name, b"data")


def test_duplicate_names_are_numbered_up_to_limit(inbox, root):
    with ThreadPoolExecutor(4) as pool:
        batches = pool.map(
            lambda n: inbox.store_files("a:1", [("a.txt", b"%d" % n)] * 20), range(50)
        )
        paths = [path for batch in batches for path in batch]
    assert len(set(paths)) == 1000
    before = read_tree(root)
    with pytest.raises(ConflictError, match="already 1,000 files"):
        inbox.store_files("a:1", [("b.txt", b""), ("a.txt", b"")])
    assert read_tree(root) == before
    assert inbox.store_files("a:2", [("a.txt", b"")])[0].name == "a.txt"


def test_file_modes_do_not_depend_on_umask(inbox, root):
    for mask in (0, 0o077):
        original = os.umask(mask)
        try:
            inbox.store_files(f"a:{mask}", [("a.zip", build_zip(("b/c", "")))])
        finally:
            os.umask(original)
    assert {stat.S_IMODE(path.stat().st_mode) for path in root.rglob("*")} == {0o755, 0o644}


def test_symlinks_are_not_followed(inbox, root, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    conversation_directory = inbox.store_files("a:1", [("first", b"")])[0].parent
    (conversation_directory / "a.txt").symlink_to(outside / "a.txt")
    (conversation_directory / "b").symlink_to(outside)
    paths = inbox.store_files("a:1", [("a.txt", b"a"), ("b.zip", build_zip(("c", "c")))])
    assert [path.name for path in paths] == ["a-2.txt", "b-2"]
    with pytest.raises(NotADirectoryError):
        InboxDirectory(root, (conversation_directory.name, "b")).add_file("c", [b"c"])
    inbox.delete_files("a:1")
    conversation_directory.symlink_to(outside)
    with pytest.raises(StorageFullError, match="not stored"):
        inbox.store_files("a:1", [("a.txt", b"a")])
    assert list(outside.iterdir()) == []


def test_zip_extraction_preserves_tree_and_duplicate_names(inbox):
    members = [
        ("src/", ""),
        ("src/a.py", "1"),
        ("src/a.py", "2"),
        ("src", "3"),
        ("./.git/config", "4"),
    ]
    [directory] = inbox.store_files("a:1", [("My Code.ZIP", build_zip(*members))])
    assert directory.name == "My_Code"
    assert read_tree(directory) == {
        "src/a.py": b"1",
        "src/a-2.py": b"2",
        "src-2": b"3",
        "file.git/config": b"4",
    }


def test_finder_and_windows_zip_paths_are_decoded(inbox):
    finder = build_zip(("caf___.txt", "1"), ("__MACOSX/._a", "x"), ("a/.DS_Store", "x"))
    finder = finder.replace(b"caf___", "cafe\u0301".encode())
    windows = build_zip(("docs\\", ""), ("docs\\caf_.txt", "2")).replace(
        b"caf_", "café".encode("cp437")
    )
    directories = inbox.store_files("a:1", [("mac.zip", finder), ("win.zip", windows)])
    assert list(map(read_tree, directories)) == [{"café.txt": b"1"}, {"docs/café.txt": b"2"}]


def _build_symlink_entry():
    link = ZipInfo("bad")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    return link


def _build_invalid_zips(*valid_members):
    escapes = (
        "../bad",
        "a/../../bad",
        "/bad",
        "..\\bad",
        "C:\\bad",
        "a/" * 40 + "bad",
        _build_symlink_entry(),
    )
    plain = build_zip(("bad", "x" * 9999), *valid_members)
    return [
        *(build_zip((name, "x"), *valid_members) for name in escapes),
        patch_zip_entry(plain, 8, "<H", 1),  # Encrypted.
        patch_zip_entry(plain, 10, "<H", ZIP_BZIP2),
        patch_zip_entry(plain, 16, "<I", 0),  # The checksum.
        patch_zip_entry(plain, 24, "<I", 5),  # A declared size below the real size.
        patch_zip_entry(plain, 42, "<I", 7),  # The local header offset.
    ]


def test_invalid_member_is_skipped_and_zip_is_also_stored(inbox, root, tmp_path):
    for data in _build_invalid_zips(("good", "1")):
        directory, stored_zip = inbox.store_files("a:1", [("a.zip", data)])
        assert (read_tree(directory), stored_zip.read_bytes()) == ({"good": b"1"}, data)
    assert list(tmp_path.rglob("bad")) == []


def test_unextractable_zip_and_other_formats_are_stored_unchanged(inbox, root):
    valid_zip = build_zip(("é", "1"))
    unextractable = [
        *_build_invalid_zips(),
        build_zip(),
        b"",
        valid_zip[:-9],
        valid_zip.replace("é".encode(), b"\xff\xff"),
    ]
    files = [("a.zip", data) for data in unextractable]
    for name, data in [*files, ("a.docx", valid_zip), ("a.xlsx", valid_zip), ("a.jar", valid_zip)]:
        [stored_zip] = inbox.store_files("a:1", [(name, data)])
        assert stored_zip.read_bytes() == data
    assert all(path.is_file() for path in stored_zip.parent.iterdir())


@settings(max_examples=150, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=4))
def test_corrupt_zip_raises_no_unexpected_exception(tmp_path_factory, changes):
    data = bytearray(build_zip(("a/b", "text " * 9), ("é", "")))
    for index, byte in changes:
        data[index % len(data)] = byte
    try:
        assert Inbox(tmp_path_factory.mktemp("inbox")).store_files("a:1", [("a.zip", bytes(data))])
    except ClideError as error:
        assert "expand to over" in str(error)  # noqa: PT017 - either may happen


def test_exceeding_any_limit_stores_nothing(inbox, root):
    def build_zip_with_members(count, name="{}"):
        return build_zip(*((name.format(n), "") for n in range(count)), method=ZIP_STORED)

    half = patch_zip_entry(build_zip(("a", "")), 24, "<I", MAX_EXTRACTED_BYTES // 2 + 1)
    for files, expected_error in (
        ([("a", b"")] * 21, "over 20 files"),
        ([("a", bytes(MAX_ATTACHMENT_BYTES)), ("b", b"x")], "over 50 MiB"),
        ([("a.zip", build_zip_with_members(MAX_ZIP_MEMBER_COUNT + 1))], "over 5,000 members"),
        ([("a.zip", build_zip_with_members(2501))] * 2, "over 5,000 members"),
        ([("a.zip", build_zip_with_members(200, "{}/" + "a/" * 30 + "b"))], "over 5,000 members"),
        ([("a.zip", build_zip_with_members(1001, "same"))], "already 1,000 files"),
        ([("a.zip", half)] * 2, "over 200 MiB"),
    ):
        with pytest.raises((ConflictError, InvalidInputError), match=expected_error):
            inbox.store_files("a:1", files)
    assert list(root.iterdir()) == []


@pytest.mark.slow
def test_zip_at_count_and_size_limits_is_extracted(inbox):
    members = [(str(n), bytes(MIB * (n < 200))) for n in range(MAX_ZIP_MEMBER_COUNT)]
    [directory] = inbox.store_files("a:1", [("a.zip", build_zip(*members))])
    sizes = [path.stat().st_size for path in directory.iterdir()]
    assert (len(sizes), sum(sizes)) == (MAX_ZIP_MEMBER_COUNT, MAX_EXTRACTED_BYTES)


def test_total_inbox_size_is_limited(inbox, monkeypatch):
    monkeypatch.setattr(store, "MAX_INBOX_BYTES", 3 * MIB)
    inbox.store_files("a:1", [("a", bytes(2 * MIB))])
    files = [("b.zip", build_zip(("b", bytes(2 * MIB))))]
    with pytest.raises(StorageFullError, match="limited to 3 MiB"):
        inbox.store_files("a:2", files)
    inbox.delete_files("a:1")
    assert inbox.store_files("a:2", files)


def test_failed_write_rolls_back_only_its_own_files(inbox, root):
    inbox.store_files("a:1", [("a", b"earlier")])
    before, original = set(root.rglob("*")), resource.getrlimit(resource.RLIMIT_FSIZE)
    files = [("a", b"1"), ("b.zip", build_zip(("c/d", "2"), ("e", bytes(65 * MIB))))]
    resource.setrlimit(resource.RLIMIT_FSIZE, (64 * MIB, original[1]))
    try:
        with pytest.raises(StorageFullError, match="Free some space"):
            inbox.store_files("a:1", files)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original)
    assert set(root.rglob("*")) == before


def test_delete_expired_removes_only_old_files(inbox, root):
    old = [
        *inbox.store_files("a:1", [("a.zip", build_zip(("b", "")))]),
        *inbox.store_files("a:2", [("a", b"")]),
    ]
    [new] = inbox.store_files("a:1", [("new", b"")])
    for path in old:
        os.utime(path, (0, time.time() - 100))
    inbox.delete_expired_files(50)
    assert set(root.rglob("*")) == {new, new.parent}
    assert append_attachment_paths("Read it.", [new]).endswith(f"\n- {new}")
    assert append_attachment_paths("Read it.", []) == "Read it."
