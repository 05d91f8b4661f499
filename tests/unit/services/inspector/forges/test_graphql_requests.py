"""Parsing of GraphQL requests, for both forges."""

import json

import pytest
from graphql import GraphQLSyntaxError, parse, value_from_ast_untyped
from hypothesis import given, settings
from hypothesis import strategies as st

from clide.policy import reasons
from clide.services.inspector.forges import graphql_requests
from clide.services.inspector.forges.graphql_requests import Mutation, parse_request
from clide.services.inspector.messages import DenialError
from tests.lab.forge_handlers import create_request

URL = "api.github.com/graphql"
WRITE = 'write(input: {id: "a"}) { x }'
WRITE_VARIABLE = "{ write(input: {id: $v}) { x } }"


@pytest.mark.parametrize(
    "envelope",
    [
        {"query": f"mutation {{ {WRITE} }}"},
        {"query": f"mutation {{ __typename viewer: {WRITE} }}"},
        {"query": f"subscription {{ {WRITE} }}"},
        {"query": f"mutation {{ ... {{ ... on Mutation {{ {WRITE} }} }} }}"},
        {"query": f"mutation {{ ...a }} fragment a on Mutation {{ ...a {WRITE} }}"},
        {"query": 'mutation { write(input: {id: "a"}) @skip(if: true) { x } }'},
        {"query": 'mutation { write(input: {id: """a"""}) { x } }'},
        {"query": r'mutation { write(input: {id: "\u0061"}) { x } }'},
        {"query": f"\ufeff,# query\rmutation {{ {WRITE} }}"},
        {"query": f'mutation($v: ID = "a") {WRITE_VARIABLE}'},
        {"query": f'mutation($v: ID = "b") {WRITE_VARIABLE}', "variables": {"v": "a"}},
        {"query": f"mutation($v: ID) {WRITE_VARIABLE}", "variables": '{"v": "a"}'},
        {"query": "mutation($v: I) { write(input: $v) { x } }", "variables": {"v": {"id": "a"}}},
        {"query": f"query A {{ x }} mutation B {{ {WRITE} }}", "operationName": "B"},
    ],
)
def test_finds_mutation_in_any_spelling(envelope):
    assert parse_request(create_request(URL, envelope)).mutations == [
        Mutation("write", {"input": {"id": "a"}})
    ]


@pytest.mark.parametrize(
    "envelope",
    [
        {"query": "{ mutation: viewer { tempCloneToken: login hasApiToken } }"},
        {"query": '{ search(query: "mutation { tempCloneToken }") { x } }', "variables": None},
        {"query": f"query A {{ x }} mutation B {{ {WRITE} }}", "operationName": "A"},
    ],
)
def test_query_has_no_mutation(envelope):
    assert parse_request(create_request(URL, envelope)).mutations == []


@pytest.mark.parametrize(
    "envelope",
    [
        [{"query": "{ x }"}],
        {"query": ["{ x }"]},
        {"query": "{ x"},
        {"query": "{ x }", "variables": [1]},
        {"query": "{ x }", "variables": '{"a": 1, "a": 2}'},
        {"query": "{ x }", "operationName": ["A"]},
        {"query": "query A { x } mutation B { x }"},
        {"query": "query A { x } mutation B { x }", "operationName": "C"},
        {"query": "query A { x } mutation A { x }", "operationName": "A"},
        {"query": "mutation { ...a } fragment a on M { x } fragment a on M { y }"},
        {"query": "mutation { x(input: 1, input: 2) }"},
        {"query": "mutation { x(input: {id: 1, id: 2}) }"},
        {"query": f"mutation($v: ID = 1, $v: ID = 2) {WRITE_VARIABLE}"},
        {"query": f"mutation($v: ID = 1) {WRITE_VARIABLE}", "variables": {"v": None}},
        b'{"query": "{ x }", "query": "mutation { x }"}',
        b"query=mutation+%7Bx%7D",
    ],
)
def test_rejects_ambiguous_body(envelope):
    with pytest.raises(DenialError, match=reasons.BODY_MALFORMED):
        parse_request(create_request(URL, envelope))


@pytest.mark.parametrize(
    ("method", "url", "body"),
    [
        ("POST", f"{URL}?query=mutation%7Bx%7D", {"query": "{ x }"}),
        ("GET", f"{URL}?query=mutation%7Bx%7D", b""),
        ("GET", URL, {"query": "mutation { x }"}),
        ("PUT", URL, {"query": "{ x }"}),
    ],
)
def test_rejects_query_outside_post_body(method, url, body):
    with pytest.raises(DenialError, match="send GraphQL as a POST"):
        parse_request(create_request(url, body, method=method))


@pytest.mark.parametrize(
    ("query", "limit"),
    [
        ("{ x }" + " " * graphql_requests.MAX_QUERY_LENGTH, "262,144 characters"),
        ("{" + " x" * graphql_requests.MAX_TOKEN_COUNT + "}", "15,000 tokens"),
        ("{ x" * 5000, "64 levels"),
        ("{ x(a: " + "[" * 5000, "64 levels"),
        ("}" * 5000 + "{ x" * 5000, "Unexpected"),
        ("mutation {" + " x" * 101 + "}", "100 mutations"),
    ],
    ids=lambda value: value[:18],
)
def test_rejects_query_over_limit(query, limit):
    with pytest.raises(DenialError, match=limit):
        parse_request(create_request(URL, {"query": query}))


@pytest.mark.parametrize(
    ("query", "field"),
    [
        ("{ repository { name: tempCloneToken } }", "tempCloneToken"),
        ("{ repository { ...a } } fragment a on Repository { tempCloneToken }", "tempCloneToken"),
        ("mutation { createIssue { issue { repository { tempCloneToken } } } }", "tempCloneToken"),
        ("{ enterprise { recoveryCodes } }", "recoveryCodes"),
        ("{ project { pipelineTriggers { nodes { token } } } }", "token"),
        ("{ issue { createNoteEmail } }", "createNoteEmail"),
        ("mutation { clusterAgentTokenCreate { errors } }", "clusterAgentTokenCreate"),
    ],
)
def test_denies_credential_field(query, field):
    with pytest.raises(DenialError) as denial:
        parse_request(create_request(URL, {"query": query}))
    assert denial.value.field == field


def test_forwards_only_what_was_parsed():
    envelope = {
        "query": '# a\r{ x(a: """b"c""", d: ["""""""e"]) }',
        "variables": '{"v": 1}',
        "extensions": {"persistedQuery": "&query=mutation"},
    }
    headers = {"content-type": "application/x-www-form-urlencoded"}
    request = create_request(URL, envelope, headers=headers)
    parse_request(request)
    assert json.loads(request.body) == {
        "query": '\r{ x(a: "b\\"c" , d: ["" "e" ]) }',
        "variables": {"v": 1},
    }
    assert request.headers.getall("content-type") == ["application/json"]


@settings(max_examples=100)
@given(st.lists(st.sampled_from(['"', '"""', "\\", "#", "\n", "\r", " ", "a", "é", "\\u0022"])))
def test_normalization_preserves_meaning(chunks):
    query = 'mutation { x(a: ["' + "".join(chunks) + '"]) }'
    request = create_request(URL, {"query": query})
    try:
        mutations = parse_request(request).mutations
    except DenialError:
        with pytest.raises(GraphQLSyntaxError):
            parse(query)
        return
    argument = parse(query).definitions[0].selection_set.selections[0].arguments[0]
    assert mutations == [Mutation("x", {"a": value_from_ast_untyped(argument.value)})]
    assert parse_request(request).mutations == mutations
