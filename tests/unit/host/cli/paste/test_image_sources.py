import shlex

import pytest

from clide.host.cli.paste import clipboard, dropped_files
from clide.host.cli.paste.images import MAX_IMAGE_BYTES
from clide.util.errors import (
    InvalidInputError,
    LimitExceededError,
    OperationTimeoutError,
    PrerequisiteError,
)
from tests.lab.clipboard import create_png, open_clipboard

PNG = create_png()


@pytest.fixture(autouse=True)
def _no_host_clipboard(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def image_path(tmp_path):
    (path := tmp_path.resolve() / "Bob's shot é.PNG").write_bytes(PNG)
    return path


def test_x11_clipboard_yields_only_an_image_within_the_limit(monkeypatch):
    assert clipboard.read_image() is None
    with open_clipboard() as x11_clipboard:
        monkeypatch.setenv("DISPLAY", x11_clipboard.variables["DISPLAY"])
        assert clipboard.read_image() is None
        x11_clipboard.copy_content(PNG)
        assert clipboard.read_image() == ("pasted.png", PNG)
        x11_clipboard.copy_content(b"a password", "UTF8_STRING")
        assert clipboard.read_image() is None
        x11_clipboard.copy_content(b"a mislabelled password")
        with pytest.raises(InvalidInputError, match="not a PNG"):
            clipboard.read_image()
        x11_clipboard.copy_content(PNG.ljust(MAX_IMAGE_BYTES + 1))
        with pytest.raises(LimitExceededError, match="over 20 MiB"):
            clipboard.read_image()


def test_wayland_clipboard_is_asked_for_an_offered_type(
    monkeypatch, install_fake_command, image_path
):
    monkeypatch.setenv("WAYLAND_DISPLAY", "unused")
    calls = install_fake_command(
        "wl-paste",
        f"""[ "$1" = --list-types ] && printf 'text/html\\nimage/png\\n' && exit
        cat {shlex.quote(str(image_path))}""",
    )
    assert clipboard.read_image().content == PNG
    assert calls.read_text() == "--list-types\n--no-newline --type image/png\n"


def test_macos_output_is_decoded(monkeypatch, install_fake_command):
    install_fake_command("osascript", f"echo '«data PNGf{PNG.hex().upper()}»'")
    monkeypatch.setattr("sys.platform", "darwin")
    assert clipboard.read_image().content == PNG


def test_wsl_uses_powershell_and_a_hung_reader_times_out(monkeypatch, install_fake_command):
    monkeypatch.setenv("WSL_DISTRO_NAME", "Debian")
    monkeypatch.setattr(clipboard, "TIMEOUT_SECONDS", 0.05)
    install_fake_command("powershell.exe", "exec sleep 30")
    with pytest.raises(OperationTimeoutError, match=r"powershell\.exe did not finish"):
        clipboard.read_image()


def test_missing_program_is_named(monkeypatch):
    monkeypatch.setenv("WAYLAND_DISPLAY", "unused")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(PrerequisiteError, match="needs wl-clipboard"):
        clipboard.read_image()


@pytest.mark.parametrize("template", ["\x1b[200~{} \x1b[201~", "{}"])
def test_dropped_path_is_recognized_in_each_quoting_style(image_path, template):
    text = str(image_path)
    escaped = text.replace(" ", "\\ ").replace("'", "\\'")
    for spelling in (text, f'"{text}"', shlex.quote(text), escaped, image_path.as_uri()):
        assert dropped_files.find_image_paths(template.format(spelling).encode()) == [image_path]
    two_paths = template.format(f"{escaped} {escaped}").encode()
    assert dropped_files.find_image_paths(two_paths) == [image_path] * 2
    assert dropped_files.read_image(image_path) == ("Bob's shot é.png", PNG)


@pytest.mark.parametrize(
    "template", ["see {}", "{}.missing.png", "\x1b]l{}\x1b\\", "\x1b]l\x1b[200~{}\x1b[201~"]
)
def test_path_in_other_text_or_in_a_reply_is_no_drop(image_path, template):
    assert dropped_files.find_image_paths(template.format(image_path).encode()) == []


def test_symlink_is_shown_as_its_target_and_must_be_an_image(tmp_path):
    (secret := tmp_path.resolve() / "key").write_text("a private key")
    (link := tmp_path / "link.png").symlink_to(secret)
    assert dropped_files.find_image_paths(bytes(link)) == [secret]
    with pytest.raises(InvalidInputError, match="not a PNG"):
        dropped_files.read_image(secret)
