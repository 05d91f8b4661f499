import stat
import zipfile
from datetime import UTC, datetime

import pytest

from clide.host.cli.backup import archive
from clide.util.errors import ClideError, ConflictError, InvalidInputError, StorageError

MANIFEST = archive.Manifest(
    made=datetime(2027, 1, 2, tzinfo=UTC),
    workspace="/srv/project",
    identity=archive.Identity(project="0123456789abcdef", home="clide", uid=1000, gid=1000),
)
CONTENTS = {volume: f"the {volume} volume".encode() for volume in archive.VOLUME_KEYS}


def write_archive(file, contents=CONTENTS):
    with archive.create_archive(file, MANIFEST) as backup:
        for volume, content in contents.items():
            with backup.create_member(volume) as member:
                member.write(content)
    return file


def read_archive(file):
    with archive.open_verified_archive(file) as backup:
        return backup.manifest, {
            volume: backup.open_member(volume).read() for volume in archive.VOLUME_KEYS
        }


def test_archive_has_mode_0600_and_round_trips(tmp_path):
    file = write_archive(tmp_path / "box.zip")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert read_archive(file) == (MANIFEST, CONTENTS)


def test_version_1_archive_is_read(tmp_path):
    with zipfile.ZipFile(tmp_path / "old.zip", "w", zipfile.ZIP_DEFLATED) as zip_file:
        version_1_manifest = MANIFEST.model_copy(update={"version": 1})
        zip_file.writestr("clide-backup.json", version_1_manifest.model_dump_json())
        for volume, content in CONTENTS.items():
            zip_file.writestr(f"{volume}.tar", content)
    assert read_archive(tmp_path / "old.zip") == (version_1_manifest, CONTENTS)


def test_create_archive_never_overwrites_or_leaves_partial_file(tmp_path):
    (tmp_path / "link").symlink_to("elsewhere")
    with pytest.raises(ConflictError, match="exists"):
        write_archive(tmp_path / "link")
    with pytest.raises(InvalidInputError, match="not a directory"):
        write_archive(tmp_path / "missing/box.zip")
    with pytest.raises(TypeError):
        write_archive(tmp_path / "box.zip", {"home": None})
    assert [file.name for file in tmp_path.iterdir()] == ["link"]


def test_corrupted_or_truncated_archive_never_returns_wrong_content(tmp_path):
    file = write_archive(tmp_path / "box.zip")
    archive_bytes = file.read_bytes()
    for offset in range(len(archive_bytes)):
        file.write_bytes(
            archive_bytes[:offset]
            + bytes([archive_bytes[offset] ^ 0xFF])
            + archive_bytes[offset + 1 :]
        )
        try:
            result = read_archive(file)
        except ClideError:
            continue
        assert result == (MANIFEST, CONTENTS)
    for length in range(0, len(archive_bytes), 50):
        file.write_bytes(archive_bytes[:length])
        with pytest.raises(StorageError, match="is corrupt"):
            read_archive(file)


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (None, "not from `clide backup`"),
        ("[]", "not from `clide backup`"),
        ('{"version": 3}', "newer clide"),
        (MANIFEST.model_dump_json().replace('"clide"', '"../x"'), "is corrupt"),
    ],
)
def test_archive_with_invalid_manifest_is_rejected(tmp_path, manifest, cause):
    with zipfile.ZipFile(tmp_path / "other.zip", "w") as zip_file:
        for volume in archive.VOLUME_KEYS:
            zip_file.writestr(f"{volume}.tar.zst", "")
        if manifest:
            zip_file.writestr("clide-backup.json", manifest)
    with pytest.raises(StorageError, match=cause):
        read_archive(tmp_path / "other.zip")


def test_archive_with_missing_volume_is_rejected(tmp_path):
    with pytest.raises(StorageError, match="is corrupt"):
        read_archive(write_archive(tmp_path / "box.zip", {"home": b""}))
