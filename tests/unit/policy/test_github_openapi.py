"""github.toml against GitHub's OpenAPI description, which npm downloads."""

import re
from urllib.parse import urlsplit

import pytest

from clide.catalog.providers import load_providers
from clide.settings.model import Settings
from tests.forge_requests import decide_request
from tests.npm_packages import OPENAPI_DESCRIPTION, read_package_json

pytestmark = pytest.mark.slow

READING_POSTS = {"POST api.github.com/markdown", "POST api.github.com/markdown/raw"}


@pytest.fixture(scope="module")
def write_operations(tmp_path_factory):
    """Each is a method, a host and a path template."""
    description = read_package_json(*OPENAPI_DESCRIPTION, tmp_path_factory.mktemp("openapi"))
    operations = {
        f"{method.upper()} {urlsplit(server['url']).hostname}{path}"
        for path, item in description["paths"].items()
        for method, operation in item.items()
        if method in ("post", "put", "patch", "delete")
        for server in operation.get("servers", description["servers"])
    }
    assert len(operations) > 500
    return operations


def erase_placeholders(template):
    return re.sub(r"\{[\w-]+\}", "{}", template.replace("{repository}", "{owner}/{repo}"))


def select_allowed_operations(operations, owner):
    policy = Settings.from_values({"CLIDE_GITHUB_REPOS": "ours/*"}).build_policy({})
    return {
        erase_placeholders(operation)
        for operation in operations
        if decide_request(
            policy, re.sub(r"\{[\w-]+\}", "1", operation.replace("{owner}", owner))
        ).allowed
    }


def test_allowed_operations_are_exactly_the_listed_endpoints(write_operations):
    """So each endpoint is a real operation, and no placeholder matches a second one."""
    listed = {
        erase_placeholders(f"{method} {prefix}{path}")
        for table in load_providers()["github"].repository_writes
        for prefix in table.prefixes
        if prefix.endswith("/repos/{repository}")
        for methods, _, path in (endpoint.partition(":") for endpoint in table.endpoints)
        for method in methods.split("|")
    }
    assert select_allowed_operations(write_operations, "ours") == listed | READING_POSTS


def test_no_operation_writes_outside_the_writable_repositories(write_operations):
    assert select_allowed_operations(write_operations, "theirs") == READING_POSTS
