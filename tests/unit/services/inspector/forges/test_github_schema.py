"""The allowlist and the lookups against GitHub's GraphQL schema, which npm downloads."""

import json

import graphql
import pytest

from clide.services.inspector.forges import github_allowlist as allowlist
from clide.services.inspector.forges.graphql_requests import parse_request
from clide.services.inspector.messages import DenialError
from tests.lab.forge_handlers import FakeGateway, create_request
from tests.lab.host.github_graphql import create_node_id
from tests.npm_packages import GRAPHQL_SCHEMA, read_package_json

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    introspection = read_package_json(*GRAPHQL_SCHEMA, tmp_path_factory.mktemp("schema"))
    return graphql.build_client_schema(introspection.get("data", introspection), assume_valid=True)


def list_input_fields(fields, is_recursive=False):
    """Yield the name and named type of each field that the handler reads, or of every field."""
    for name, field in fields.items():
        named_type = graphql.get_named_type(field.type)
        yield name, named_type
        if name in allowlist.NESTED_FIELDS or (is_recursive and hasattr(named_type, "fields")):
            yield from list_input_fields(named_type.fields, is_recursive)


def list_allowed_fields(schema, is_recursive=False):
    for name in allowlist.MUTATIONS:
        yield from list_input_fields(schema.mutation_type.fields[name].args, is_recursive)


def test_lists_have_every_input_field_but_those_of_projects(schema):
    listed = allowlist.TARGET_ID_FIELDS | allowlist.NESTED_FIELDS | allowlist.DATA_FIELDS
    listed |= {allowlist.REPOSITORY_NAME_FIELD, allowlist.ISSUE_URL_FIELD}
    names = {name for name, _ in list_allowed_fields(schema)}
    assert names ^ listed == {"projectIds", "projectV2Ids"}


def test_unresolved_ids_name_only_attributes(schema):
    id_fields = {name for name, type_ in list_allowed_fields(schema, True) if type_.name == "ID"}
    assert id_fields ^ allowlist.TARGET_ID_FIELDS == {
        *("actorId", "actorIds", "assigneeIds", "botIds", "teamIds", "userIds"),
        *("categoryId", "issueTypeId", "labelId", "labelIds", "milestoneId", "statusId"),
        *("fieldId", "singleSelectOptionId", "multiSelectOptionIds", "projectIds", "projectV2Ids"),
    }


def test_lookups_are_valid_queries(schema):
    gateway = FakeGateway()
    node_id = create_node_id("Issue", "me/new")
    query = f'mutation {{ closeIssue(input: {{issueId: "{node_id}"}}) {{ clientMutationId }} }}'
    gateway.inspect("github_graphql", create_request("api.github.com/graphql", {"query": query}))
    documents = [graphql.parse(json.loads(r.body)["query"]) for r in gateway.subrequests]
    assert [graphql.validate(schema, document) for document in documents] == [[], []]


def test_only_token_fields_are_denied(schema):
    names = {
        name
        for type_ in schema.type_map.values()
        if graphql.is_object_type(type_)
        for name in type_.fields
    }
    denied = set()
    for name in names:
        try:
            parse_request(create_request("api.github.com/graphql", {"query": f"{{ {name} }}"}))
        except DenialError:
            denied.add(name)
    assert denied == {
        "enterpriseAdministratorInvitationByToken",
        "enterpriseMemberInvitationByToken",
        "recoveryCodes",
        "regenerateEnterpriseIdentityProviderRecoveryCodes",
        "regenerateVerifiableDomainToken",
        "tempCloneToken",
        "verificationToken",
    }
