"""Version selection and installation, with the real installer and a channel in a directory."""

import pytest

from clide.agent.toolchains import conda, resolver, store, version_files, version_managers
from clide.catalog.toolchains import load_toolchain
from clide.runtime import paths
from clide.util.errors import NotFoundError
from tests.lab.conda_channel import CondaChannel

RUST = load_toolchain("rust")


@pytest.fixture(autouse=True)
def channel(tmp_path, monkeypatch):
    channel = CondaChannel(tmp_path / "channel")
    channel.add_program("gcc_impl_any", "1", depends=["binutils"])
    channel.add_program("binutils", "1")
    channel.add_program("libzlib", "1")
    channel.add_program("rust-std-wasm32", "1.60.0")
    for version in ("1.60.0", "1.70.0", "1.90.0"):
        channel.add_program("rust", version, ["rustc"], depends=["gcc_impl_any", "libzlib"])
    monkeypatch.setattr(conda, "get_channel_url", channel.directory.as_uri)
    monkeypatch.setattr(store, "get_home_directory", lambda: tmp_path / "home")
    monkeypatch.setattr(paths, "IMAGE_PATH", str(tmp_path / "image"))
    monkeypatch.delenv("RUSTUP_TOOLCHAIN", raising=False)
    conda._get_gateway.cache_clear()
    return channel


@pytest.fixture
def resolve_rust(tmp_path_factory):
    def resolve_in_new_directory(name="Cargo.toml", text=""):
        directory = tmp_path_factory.mktemp("project")
        (directory / name).write_text(text)
        return resolver.resolve_launch(RUST, "rustc", version_files.find_files(RUST, directory))

    return resolve_in_new_directory


def test_excluded_package_and_its_own_dependencies_are_left_out(resolve_rust):
    assert sorted(path.name for path in resolve_rust().prefix.glob("bin/*")) == ["libzlib", "rustc"]


def test_stable_is_not_the_version_that_another_directory_pinned(resolve_rust):
    assert resolve_rust("rust-toolchain", "1.60").version == "1.60.0"
    assert resolve_rust("rust-toolchain", "stable").version == "1.90.0"


def test_unbounded_range_keeps_its_version_after_a_new_release(resolve_rust, channel):
    assert resolve_rust().version == "1.90.0"
    channel.add_program("rust", "1.91.0", ["rustc"])
    conda._get_gateway.cache_clear()
    assert resolve_rust(text='package.rust-version = "1.65"').version == "1.90.0"


def test_installed_version_serves_a_range_when_the_channel_is_unreachable(resolve_rust, channel):
    resolve_rust("rust-toolchain", "1.60")
    channel.directory.rename(channel.directory.with_name("gone"))
    conda._get_gateway.cache_clear()
    assert resolve_rust().version == "1.60.0"


def test_missing_target_gets_one_notice_and_the_prefix_is_reused(resolve_rust, capsys):
    text = '[toolchain]\nchannel = "1.60"\ntargets = ["wasm32", "vax"]'
    prefix = resolve_rust("rust-toolchain.toml", text).prefix
    assert (prefix / "bin/rust-std-wasm32").exists()
    assert resolve_rust("rust-toolchain.toml", text).prefix == prefix
    assert resolve_rust("rust-toolchain", "1.60").prefix == prefix
    assert capsys.readouterr().err.count("has no rust-std-vax for 1.60.0") == 1


def test_default_yields_to_a_pin_and_to_a_higher_minimum(resolve_rust):
    assert resolver.install_toolchain(RUST, "1.70") == "1.70.0"
    with pytest.raises(NotFoundError, match=r"such as 1\.60, 1\.70, 1\.90"):
        resolver.install_toolchain(RUST, "2")
    assert resolve_rust().version == "1.70.0"
    assert resolve_rust("rust-toolchain", "1.60").version == "1.60.0"
    assert resolve_rust(text='package.rust-version = "1.80"').version == "1.90.0"
    assert resolve_rust(text='package.rust-version = "1.65"').version == "1.70.0"
    resolver.remove_toolchain(RUST)
    assert store.list_environments() == []


def test_image_installation_is_used_only_if_its_version_matches(resolve_rust, tmp_path):
    (tmp_path / "image").mkdir()
    (tmp_path / "image/rustc").write_text("#!/bin/sh\necho rustc 1.75.0\n")
    (tmp_path / "image/rustc").chmod(0o755)
    assert resolve_rust(text='package.rust-version = "1.65"').argv == [f"{tmp_path}/image/rustc"]
    assert resolve_rust(text='package.rust-version = "1.80"').version == "1.90.0"


def test_rustup_target_add_applies_to_the_pinned_version(resolve_rust, tmp_path, monkeypatch):
    assert not (resolve_rust("rust-toolchain", "1.60").prefix / "bin/rust-std-wasm32").exists()
    (tmp_path / "rust-toolchain").write_text("1.60")
    monkeypatch.chdir(tmp_path)
    version_managers.run_manager("rustup", ["component", "add", "clippy", "rustfmt"])
    version_managers.run_manager("rustup", ["target", "add", "--toolchain", "1.60", "wasm32"])
    with pytest.raises(NotFoundError, match="no Rust target"):
        version_managers.run_manager("rustup", ["target", "add", "vax"])
    assert (resolve_rust("rust-toolchain", "1.60").prefix / "bin/rust-std-wasm32").exists()


def test_manager_installs_a_version_without_making_it_the_default(resolve_rust, capsys):
    version_managers.run_manager("asdf", ["install", "rust", "1.70"])
    assert capsys.readouterr().out == "rust 1.70.0 is installed.\n"
    assert resolve_rust().version == "1.90.0"
    with pytest.raises(NotFoundError, match="pyenv is not installed"):
        version_managers.run_manager("pyenv", ["local", "3.11"])
