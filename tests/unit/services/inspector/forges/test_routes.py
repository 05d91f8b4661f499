"""Which handler the gateway passes a forge request to."""

import re

import pytest

from clide.policy.rule import decode_path, format_request_line
from clide.settings.model import Settings
from tests.lab.forge_handlers import FakeGateway, create_request, create_response
from tests.npm_packages import OPENAPI_DESCRIPTION, read_package_json

POLICY = Settings.from_values(
    {"GITLAB_TOKEN": "glpat-canary-gitlab", "GITLAB_HOST": "gitlab.test"}
).build_policy({})


def find_handler(method, host, path):
    line = format_request_line(method, host, 443, decode_path(path))
    return next((r.handler for r in POLICY.inspector_routes if re.search(r.pattern, line)), None)


@pytest.mark.parametrize(
    ("host", "path", "expected_handler"),
    [
        ("api.github.com", "/graphql", "github_graphql"),
        ("api.github.com", "/repos/ours/app", "github_rest"),
        ("api.github.com", "/repositories/1/issues", "github_rest"),
        ("api.githubcopilot.com", "/mcp", "github_mcp"),
        ("api.business.githubcopilot.com", "/mcp/x/repos/readonly", "github_mcp"),
        ("github.com", "/ours/app.git/info/lfs/objects/batch", "git_lfs"),
        ("gitlab.test", "/ours/group/app.git/git-receive-pack", "gitlab_push"),
        ("gitlab.test", "/api/graphql", "gitlab_graphql"),
        ("gitlab.test", "/api/glql", "gitlab_graphql"),
        ("gitlab.test", "/api/v4/projects/1/issues", "gitlab_rest"),
    ],
)
def test_every_spelling_of_a_path_has_the_same_handler(host, path, expected_handler):
    encoded_path = f"/%{ord(path[1]):02x}{path[2:]}"
    for spelling in (path, path.upper(), encoded_path, f"{path}/", f"{path}.json", f"{path};a"):
        assert find_handler("POST", host, spelling) == expected_handler, spelling


@pytest.mark.slow
def test_every_response_with_a_clone_token_is_redacted(tmp_path):
    description = read_package_json(*OPENAPI_DESCRIPTION, tmp_path)

    def has_token(value, visited_refs):
        if isinstance(value, list):
            return any(has_token(item, visited_refs) for item in value)
        if not isinstance(value, dict):
            return False
        if isinstance(ref := value.get("$ref"), str) and ref not in visited_refs:
            visited_refs.add(ref)
            _, _, section, name = ref.split("/")
            return has_token(description["components"][section][name], visited_refs)
        return "temp_clone_token" in value or has_token(list(value.values()), visited_refs)

    operations = [
        (method.upper(), re.sub(r"\{[\w-]+\}", "1", path))
        for path, item in description["paths"].items()
        for method, operation in item.items()
        if has_token(operation["responses"], set())
    ]
    assert len(operations) > 100
    unredacted = []
    for method, path in operations:
        gateway = FakeGateway("*:api.github.com/*")
        gateway.result = create_response({"temp_clone_token": "canary"})
        response = gateway.inspect(
            "github_rest", create_request(f"api.github.com{path}", method=method)
        )
        is_routed = find_handler(method, "api.github.com", path) == "github_rest"
        if not (is_routed and response and b"canary" not in response.body):
            unredacted.append((method, path))
    # No request rule allows it, since it mints a token.
    assert unredacted == [("POST", "/app/installations/1/access_tokens")]
