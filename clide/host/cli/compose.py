"""Runs Compose for a project. Compose gets a filtered .env, because it can print what it reads."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from clide.host.cli import env_file, process
from clide.host.cli.projects import Project
from clide.settings.envfile import SECRET_NAME
from clide.util.errors import ClideError, ServiceUnavailableError

MANAGED_OVERLAY = "compose.managed.yaml"
GENERATED_OVERLAYS = "generated-*.compose.yaml"
_OVERRIDE_FILE = "compose.override.yaml"


class Compose:
    def __init__(self, project: Project, variables: Mapping[str, str] | None = None) -> None:
        self.project = project
        self._environment = {**get_shell_variables(project), **(variables or {})}

    def run(self, *arguments: str) -> None:
        if self._run_compose(arguments, stdin=subprocess.DEVNULL).returncode:
            raise ClideError(
                "Compose failed; see the output above. If the port is in use, set a different"
                f" TTYD_PORT in {self.project.env_file}."
                if arguments[0] == "up"
                else "Compose failed; see the output above."
            )

    def check_output(self, *arguments: str) -> str:
        result = self._run_compose(arguments, stdin=subprocess.DEVNULL, capture_output=True)
        if result.returncode:
            cause = process.get_last_line(result.stderr)
            raise ClideError(f"`docker compose {arguments[0]}` failed: {cause}")
        return result.stdout.strip()

    def get_container_id(self, service: str) -> str:
        """Skip the one-off containers of `docker compose run`, which `ps` also lists."""
        for candidate in self.check_output("ps", "--all", "--quiet", service).split():
            if (
                inspect_container(candidate)["Config"]["Labels"]["com.docker.compose.oneoff"]
                == "False"
            ):
                return candidate
        raise ServiceUnavailableError(f"The {service} container does not exist. Run `clide up`.")

    def get_workspace(self) -> Path:
        volumes = self.model["services"]["web"]["volumes"]
        source = next(volume["source"] for volume in volumes if volume["target"] == "/workspace")
        # The model is printed as a Compose file, which escapes $ as $$.
        return Path(source.replace("$$", "$"))

    def get_box_networks(self) -> set[str]:
        keys = self.model["services"]["web"]["networks"]
        return {self.model["networks"][key]["name"] for key in keys}

    def get_image_name(self, service: str) -> str:
        return str(self.model["services"][service]["image"])

    @property
    def name(self) -> str:
        return str(self.model["name"])

    @cached_property
    def model(self) -> Any:
        return json.loads(self.check_output("config", "--format=json"))

    def _run_compose(
        self, arguments: tuple[str, ...], **streams: Any
    ) -> subprocess.CompletedProcess[str]:
        with self._prepare_options() as options:
            return subprocess.run(
                ["docker", "compose", *options, *arguments],
                cwd=self.project.directory,
                env=self._environment | {"PWD": str(self.project.directory)},
                text=True,
                errors="replace",
                check=False,
                **streams,
            )

    @contextmanager
    def _prepare_options(self) -> Iterator[list[str]]:
        lines = read_public_assignments(self.project)
        # On Windows, no other process can open a NamedTemporaryFile.
        with tempfile.TemporaryDirectory() as temp_directory:
            file = Path(temp_directory, "public.env")
            file.write_bytes("".join(f"{line.text}\n" for line in lines).encode())
            options = [f"--env-file={file}"]
            if self.project.is_managed:
                options += [f"--project-name=clide-{self.project.directory.name}"]
            files = self._list_files({line.name: line.value for line in lines})
            yield [*options, *(f"--file={name}" for name in files)]

    def _list_files(self, values: Mapping[str, str]) -> list[str]:
        """Return the Compose files in merge order, or [] if Compose's defaults are sufficient."""
        overlays = [MANAGED_OVERLAY] * self.project.is_managed
        overlays += sorted(path.name for path in self.project.directory.glob(GENERATED_OVERLAYS))
        if not overlays:
            return []
        defaults = [
            "compose.yaml",
            *[_OVERRIDE_FILE] * (self.project.directory / _OVERRIDE_FILE).exists(),
        ]
        compose_file_list = self._environment.get("COMPOSE_FILE") or values.get("COMPOSE_FILE")
        first, *others = compose_file_list.split(os.pathsep) if compose_file_list else defaults
        return [first, *overlays, *others]


def read_public_assignments(project: Project) -> list[env_file.Assignment]:
    """Return the assignments in .env that Compose uses, excluding secrets."""
    compose_content = b"".join(
        file.read_bytes() for file in project.directory.glob("*compose*.y*ml")
    )
    referenced_names = {name.decode() for name in re.findall(rb"\$\{?(\w+)", compose_content)}
    return [
        line
        for line in env_file.parse_assignments(env_file.read_content(project.env_file))
        if (line.name in referenced_names or line.name.startswith("COMPOSE_"))
        and not SECRET_NAME.fullmatch(line.name)
    ]


def get_shell_variables(project: Project) -> dict[str, str]:
    """A checkout inherits all variables, as `docker compose` does.

    A managed project ignores clide's and Compose's, which are meant for other projects.
    """
    ignored_prefixes = (
        ("COMPOSE_", "CLIDE_", "TTYD_", "CADDY_", "PROJECT_DIR") if project.is_managed else ()
    )
    return {
        name: value for name, value in os.environ.items() if not name.startswith(ignored_prefixes)
    }


def inspect_container(container: str) -> Any:
    command = ["docker", "container", "inspect", container]
    return json.loads(process.check_output(command, "Cannot inspect the container"))[0]
