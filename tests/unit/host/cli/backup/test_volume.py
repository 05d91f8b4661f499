import io
import os

import pytest

from clide.host.cli.backup import volume
from clide.host.cli.backup.volume import Volume
from clide.util.errors import ClideError, StorageError


def create_fake_volumes(script, *arguments):
    return [Volume("home", "box_home", "clide", run_command=("sh", "-c", script, *arguments))]


def test_notice_does_not_hide_read_error():
    stderr = "A path of over 4,000 bytes was left out.\ntar: ./x: Input/output error"
    with pytest.raises(ClideError, match="Input/output error"):
        volume.pack_volumes(
            create_fake_volumes(f"echo '{stderr}' >&2; exit 2"), lambda _: io.BytesIO()
        )


def test_truncated_stream_raises_storage_error():
    with pytest.raises(StorageError, match="truncated the stream of the volume `home`"):
        volume.pack_volumes(create_fake_volumes("echo only a part"), lambda _: io.BytesIO())


@pytest.mark.parametrize("size", [1, 65_530, 1_000_000])
def test_end_marker_is_stripped_when_split_across_reads(tmp_path, size):
    source, packed = tmp_path / "source", tmp_path / "packed"
    source.write_bytes(os.urandom(size))
    engine_script = 'for end; do :; done; cat "$0"; printf %.9s $end; sleep 0.05; printf %s $end'
    engine_script += " | cut -c 10- | tr -d '\\n'; cat"
    volume.pack_volumes(
        create_fake_volumes(engine_script, str(source)), lambda _: packed.open("wb")
    )
    assert packed.read_bytes() == source.read_bytes()


@pytest.mark.parametrize("step", [volume.pack_volumes, volume.stage_volumes])
def test_image_without_zstd_is_reported_as_outdated(tmp_path, step):
    engine_script = (
        'cd "$0"; while [ "$1" != clide ]; do shift; done; shift; PATH=$0 /bin/bash "$@"'
    )
    with pytest.raises(ClideError, match="`clide up` builds"):
        step(create_fake_volumes(engine_script, str(tmp_path)), lambda _: io.BytesIO())
