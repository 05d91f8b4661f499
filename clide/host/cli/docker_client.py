"""A Docker SDK client for the engine that the `docker` command uses."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

import docker
from docker.errors import DockerException

from clide.host.cli import process
from clide.util.errors import ClideError, PrerequisiteError, escape_text


@contextmanager
def open_client() -> Iterator[docker.DockerClient]:
    # The SDK ignores the current Docker context, which Docker Desktop and Colima rely on.
    inspect_command = ["docker", "context", "inspect", "--format={{.Endpoints.docker.Host}}"]
    host = process.check_output(inspect_command, "No response from Docker (run `clide doctor`)")
    try:
        with closing(docker.from_env(environment={**os.environ, "DOCKER_HOST": host})) as client:
            yield client
    except DockerException as error:
        cause = getattr(error, "explanation", None) or error
        raise ClideError(f"Docker failed: {escape_text(str(cause))}") from None


def require_image(client: docker.DockerClient, tag: str) -> None:
    try:
        client.images.get(tag)
    except docker.errors.ImageNotFound:
        raise PrerequisiteError(f"The image {tag} has not been built. Run `clide up`.") from None
