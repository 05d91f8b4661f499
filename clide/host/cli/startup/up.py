"""The steps of `clide up`, from a project's settings to a running box."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from clide.host.cli import box, env_file, projects
from clide.host.cli.compose import Compose, get_shell_variables
from clide.host.cli.file_update import update_file
from clide.host.cli.imports import refresh, report
from clide.host.cli.prerequisites import base_image, certificates, engine_info
from clide.host.cli.projects import Project
from clide.host.cli.startup import (
    dependency_volumes,
    extra_mounts,
    host_mount,
    images,
    initial_settings,
    managed_projects,
    networks,
    project_acl,
    source_tree,
    start,
    workspace,
)
from clide.settings import envfile, terminal_access
from clide.settings.model import Settings
from clide.util import console, locks
from clide.util.errors import escape_text


def resolve_project(directory: Path | None) -> Project:
    if project := projects.get_explicit_project():
        return project
    if directory is None and (
        project := projects.find_enclosing_project(projects.get_current_directory())
    ):
        return project
    return managed_projects.find_or_create_project(directory or projects.get_current_directory())


def print_settings_path(project: Project) -> None:
    console.print_message(f"Settings: {escape_text(str(project.env_file))}")


def build_and_start(project: Project, *, rebuild: bool, update: bool = False) -> Compose:
    """Without `rebuild`, only an image that is missing is built."""
    with locks.acquire_lock(project.directory / "compose.yaml"):
        engine_defaults = engine_info.get_required_settings(engine_info.detect_engine_kind())
        settings, build_config = prepare_settings(project, defaults=engine_defaults)
        networks.require_joinable(settings.clide_networks)
        if rebuild and project.is_managed:
            managed_projects.write_compose_files(project)
        compose = Compose(project, networks.get_compose_variables(settings.clide_networks))
        directory = workspace.validate_workspace(compose.get_workspace(), project.directory)
        mounts = extra_mounts.resolve_mounts(settings.clide_mounts, directory, project.directory)
        projects.save_record(project, directory, {m.source: m.is_writable for m in mounts})
        tags = {"box": compose.get_image_name("web"), "caddy": compose.get_image_name("caddy")}
        if (rebuild and can_build(project)) or not all(map(images.has_image, tags.values())):
            timestamp = (
                images.create_update_timestamp() if update else images.read_update_timestamp()
            )
            _build_images(project, replace(build_config, updated=timestamp), tags)
            if update:
                images.save_update_timestamp(timestamp)
        dependency_volumes.update_volumes(compose, directory, settings.clide_dependencies)
        project_acl.ensure_agent_access(directory)
        host_mount.update_mount(project, directory)
        extra_mounts.update_overlay(project, mounts, settings.clide_dependencies)
        has_import_changed = refresh.refresh_export(project, force=True)
        start.start_containers(compose, settings.clide_networks)
        if has_import_changed and (running_box := box.find_box(project)):
            report.apply_in_box(running_box)
    return compose


def can_build(project: Project) -> bool:
    return project.is_managed or (project.directory / "Dockerfile").exists()


def prepare_settings(
    project: Project, directory: Path | None = None, defaults: Mapping[str, str] | None = None
) -> tuple[Settings, images.BuildConfig]:
    """Write .env only after all of it is validated, so that an error changes nothing."""
    file = project.env_file

    def validate_settings(content: bytes) -> tuple[Settings, images.BuildConfig]:
        values = env_file.get_effective_values(content, get_shell_variables(project))
        settings, build_config = (
            Settings.from_values(values),
            images.BuildConfig.from_values(values),
        )
        terminal_access.require_login(settings)
        return settings, build_config

    def complete_settings(content: bytes) -> bytes:
        content = content if file.exists() else initial_settings.build_initial_content()
        content = initial_settings.restrict_port_to_loopback(initial_settings.ensure_login(content))
        current_values = envfile.parse_env_file(content)
        unset = {
            name: value for name, value in (defaults or {}).items() if not current_values.get(name)
        }
        content = env_file.set_values(content, unset)
        if directory is not None:
            workspace_path = workspace.validate_workspace(directory, project.directory)
            content = env_file.set_values(content, {"PROJECT_DIR": workspace_path.as_posix()})
            # Compose would prefer a value that the shell happens to export.
            os.environ.pop("PROJECT_DIR", None)
        validate_settings(content)
        return content

    with locks.acquire_lock(project.directory):
        return validate_settings(update_file(file, complete_settings))


def resolve_build_config(requested: images.BuildConfig, directory: Path) -> images.BuildConfig:
    """Return `requested` with the CA bundle and the base image that this host has."""
    extra_ca = certificates.ensure_ca_bundle(requested.extra_ca, base_directory=directory)
    return replace(
        requested, extra_ca=extra_ca, base_image=base_image.ensure_base_image(requested.base_image)
    )


def save_detected_settings(
    project: Project, requested: images.BuildConfig, resolved: images.BuildConfig
) -> None:
    """Save them to .env, so that plain `docker compose up` builds and runs the same way."""
    detected_values = {}
    if resolved.extra_ca != requested.extra_ca:
        detected_values["CLIDE_EXTRA_CA"] = resolved.extra_ca
    if resolved.base_image == base_image.BOOTSTRAPPED_IMAGE:
        detected_values["CLIDE_BASE_IMAGE"] = resolved.base_image
    with locks.acquire_lock(project.directory):
        update_file(project.env_file, lambda content: env_file.set_values(content, detected_values))


def _build_images(project: Project, requested: images.BuildConfig, tags: dict[str, str]) -> None:
    build_config = resolve_build_config(requested, project.directory)
    save_detected_settings(project, requested, build_config)
    if build_config.extra_ca:
        build_config = replace(
            build_config, extra_ca=str(project.directory / build_config.extra_ca)
        )
    with source_tree.open_build_context() as bundled:
        is_checkout = (project.directory / "Dockerfile").exists()
        for target, tag in tags.items():
            images.build_image(
                target, build_config, tag, project.directory if is_checkout else bundled
            )
