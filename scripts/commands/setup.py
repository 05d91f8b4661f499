"""Install the engine, Compose and the clide command if missing, and build clide's images."""

import argparse
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from clide.host.cli import env_file
from clide.host.cli.prerequisites import base_image
from clide.host.cli.startup import images, up
from clide.util import console
from scripts import lab_images, launcher
from scripts.host import engine, plugins


def main() -> None:
    argparse.ArgumentParser(prog="scripts/setup", description=__doc__).parse_args()
    set_up_host()
    build_config = up.resolve_build_config(
        images.BuildConfig.from_values(_read_setting_values()), Path()
    )
    for target in ("box", "caddy"):
        images.build_image(target, replace(build_config, updated=images.read_update_timestamp()))


def set_up_host() -> None:
    engine.ensure_engine()
    plugins.ensure_plugins()
    launcher.install_launcher()


def set_up_lab(extra_tags: Mapping[str, str] | None = None) -> None:
    """Build the tests' images, and each Dockerfile stage that `extra_tags` maps to a tag.

    Of .env, only the base image, the CA and the proxy apply.
    """
    build_config = images.BuildConfig.from_values(
        _read_setting_values() | {"CLIDE_AGENTS": "", "CLIDE_APT_PACKAGES": ""}
    )
    set_up_host()
    lab_images.write_ca_bundle(build_config.extra_ca)
    lab_images.export_proxy(build_config)
    base = base_image.ensure_base_image(build_config.base_image)
    build_config = replace(build_config, base_image=base, extra_ca=str(lab_images.CA_BUNDLE))
    for target, tag in {**lab_images.TAGS, **(extra_tags or {})}.items():
        images.build_image(target, build_config, tag)


def _read_setting_values() -> dict[str, str]:
    return env_file.get_effective_values(env_file.read_content(Path(".env")), os.environ)


if __name__ == "__main__":
    console.run_command_and_exit(main)
