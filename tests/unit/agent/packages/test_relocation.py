import os

import pytest

from clide.agent.packages import relocation


@pytest.fixture
def relocate_file(tmp_path):
    """Return a function that adds a file or symlink to a tree, relocates it, and returns it."""
    tree, image = tmp_path / "tree", tmp_path / "image"
    for path in (
        *(tree / name for name in ("usr/share/tool/data", "etc/tool.conf", "usr/lib/libtool.so.1")),
        *(tree / "usr/share/common/a", image / "usr/share/common/b", image / "usr/bin/sh"),
        *(tree / "usr/share/lib-1.2", image / "usr/lib/libz.so.1"),
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

    def add_and_relocate(name, content=None, target=None):
        path = tree / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target) if target else path.write_bytes(content)
        relocation.relocate_files(tree, [name], image)
        return path

    return add_and_relocate


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"cat /usr/share/tool/data /etc/tool.conf", b"cat /pkg/share/tool/data /cfg/tool.conf"),
        (b"'/usr/share/lib-' . $version", b"'/pkg/share/lib-' . $version"),
        (b"-I/usr/share/tool/$name", b"-I/pkg/share/tool/$name"),
        (b"/usr/share/common/a /usr/share/common/b", b"/pkg/share/common/a /usr/share/common/b"),
        (b"\x7fELF\0/usr/share/tool/%s\0", b"\x7fELF\0/pkg/share/tool/%s\0"),
    ],
)
def test_path_that_only_the_tree_has_is_replaced(relocate_file, content, expected):
    assert relocate_file("usr/bin/tool", content).read_bytes() == expected


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"#!/usr/bin/sh /usr/share/common /usr/share/missing",
        b"debian/tmp/usr/share/tool",
        b"PK\3\4\0/usr/share/tool",
    ],
)
def test_other_content_is_unchanged(relocate_file, content):
    assert relocate_file("usr/bin/tool", content).read_bytes() == content


def test_pkg_config_prefix_is_replaced(relocate_file):
    path = relocate_file("usr/lib/pkgconfig/a.pc", b"prefix=/usr\nCflags: -I/usr/include\n")
    assert path.read_bytes() == b"prefix=/pkg\nCflags: -I/pkg/include\n"


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("/lib/libtool.so.1", "{root}/tree/usr/lib/libtool.so.1"),
        ("libz.so.1.9.9", "{root}/image/usr/lib/libz.so.1"),
        ("../share/later", "/pkg/share/later"),
    ],
)
def test_symlink_leads_to_the_side_that_has_its_target(relocate_file, tmp_path, target, expected):
    link = relocate_file("usr/lib/link.so", target=target)
    assert os.path.normpath(link.parent / link.readlink()) == expected.format(root=tmp_path)
