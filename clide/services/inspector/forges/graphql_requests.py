"""Parses a GraphQL request, and rewrites it so that the server cannot parse it differently."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from graphql import GraphQLSyntaxError, value_from_ast_untyped
from graphql.language import Lexer, Source, TokenKind, Visitor, ast, parse, visit

from clide.policy import reasons
from clide.services.inspector.bodies import parse_json
from clide.services.inspector.forges.access import MAX_FIELD_LENGTH, create_malformed_denial
from clide.services.inspector.messages import DenialError, Request
from clide.util.errors import quote_text

MAX_QUERY_LENGTH = 256 * 1024
MAX_TOKEN_COUNT = 15_000
MAX_DEPTH = 64
MAX_MUTATION_COUNT = 100
# Each use of a variable is evaluated again.
MAX_REPEATED_VARIABLE_LENGTH = 2**20
_DEPTH_CHANGES = {
    TokenKind.BRACE_L: 1,
    TokenKind.BRACKET_L: 1,
    TokenKind.BRACE_R: -1,
    TokenKind.BRACKET_R: -1,
}
# Matched by suffix, so that a field that a forge adds later is covered too. `hasApiToken` is a
# Boolean. GitLab's addresses for incoming email contain a token.
_CREDENTIAL_FIELD = re.compile(
    r"(?!(?:has|is)[A-Z])\w*(?i:token|secret|password|apikey|recoverycodes)"
    r"|createNoteEmail|newWorkItemEmailAddress|ciVariables"
)
_MINTING_MUTATION = re.compile(r"Token(?:Create|Reset|Rotate)|^(?:runner|pipelineTrigger)Create$")


@dataclass(frozen=True)
class Mutation:
    """A root field of a mutation or subscription, with variables substituted in `arguments`."""

    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class ParsedRequest:
    mutations: list[Mutation]
    # Of every field in the document, at any depth.
    field_names: set[str]


def parse_request(request: Request) -> ParsedRequest:
    """Parse `request`, and replace its body with the form that was parsed.

    Raise DenialError if it selects a credential. `@skip` and `@include` are ignored, so a field
    is evaluated whether or not the server would execute it.
    """
    if request.method != "POST" or request.query:
        if request.method in ("GET", "HEAD") and not (request.query or request.body):
            return ParsedRequest([], set())  # GitHub responds with its schema.
        raise create_malformed_denial("send GraphQL as a POST of JSON, with no query string")
    query, variables, operation_name = _parse_envelope(request.body)
    try:
        query = _normalize_query(query)
        document = parse(query, no_location=True)
    except GraphQLSyntaxError as error:
        detail = f"the GraphQL parser reports {quote_text(error.message, 120)}"
        raise create_malformed_denial(detail) from None
    validator = _DocumentValidator()
    visit(document, validator)
    mutations = _list_mutations(document, operation_name, variables)
    if mutations:
        _require_bounded_repetition(validator.variable_use_counts, variables)
    # Other keys are dropped: a persisted query's id, for one, could select another document.
    envelope = {"query": query, "variables": variables}
    envelope |= {"operationName": operation_name} if operation_name else {}
    request.body = json.dumps(envelope, ensure_ascii=False).encode()
    # `curl -d` labels JSON as a form, in which a server could find other parameters.
    request.headers["content-type"] = "application/json"
    return ParsedRequest(mutations, validator.field_names)


def create_graphql_error(text: str, status: int) -> tuple[int, object]:
    """As the forges report a forbidden field. With another status, gh prints the raw body."""
    if status == HTTPStatus.FORBIDDEN:
        return HTTPStatus.OK, {"errors": [{"type": "FORBIDDEN", "message": text}]}
    return status, {"message": text}


def _parse_envelope(body: bytes) -> tuple[str, dict[str, Any], str | None]:
    envelope = parse_json(body)
    if not isinstance(envelope, dict) or not isinstance(envelope.get("query"), str):
        raise create_malformed_denial('send one JSON object with the string "query", not a batch')
    variables = envelope.get("variables") or {}
    if isinstance(variables, str):
        variables = parse_json(variables.encode()) or {}
    if not isinstance(variables, dict):
        raise create_malformed_denial('"variables" must be a JSON object')
    return envelope["query"], variables, envelope.get("operationName") or None


def _normalize_query(query: str) -> str:
    """Remove comments and respell strings, since lexers disagree on where those end."""
    if len(query) > MAX_QUERY_LENGTH:
        raise _create_limit_denial(f"{MAX_QUERY_LENGTH:,} characters. Put data in variables")
    lexer, chunks, offset, depth = Lexer(Source(query)), [], 0, 0
    for _ in range(MAX_TOKEN_COUNT + 1):
        token = lexer.read_next_token(offset)
        chunks.append(query[offset : token.start])
        offset = token.end
        if token.kind is TokenKind.EOF:
            return "".join(chunks)
        if token.kind in (TokenKind.STRING, TokenKind.BLOCK_STRING):
            # Without the space, an empty string and the next one would open a block string.
            chunks.append(json.dumps(token.value, ensure_ascii=False) + " ")
        elif token.kind is not TokenKind.COMMENT:
            chunks.append(query[token.start : token.end])
        depth += _DEPTH_CHANGES.get(token.kind, 0)
        if depth > MAX_DEPTH:
            raise _create_limit_denial(f"{MAX_DEPTH} levels of nesting")
    raise _create_limit_denial(f"{MAX_TOKEN_COUNT:,} tokens")


class _DocumentValidator(Visitor):
    """Rejects credential fields, and duplicate names, of which a server could use either."""

    def __init__(self) -> None:
        super().__init__()
        self.field_names: set[str] = set()
        self.variable_use_counts: Counter[str] = Counter()

    def enter_document(self, node: ast.DocumentNode, *_: object) -> None:
        for kind in (ast.OperationDefinitionNode, ast.FragmentDefinitionNode):
            _require_unique([d for d in node.definitions if isinstance(d, kind)])

    def enter_operation_definition(self, node: ast.OperationDefinitionNode, *_: object) -> None:
        _require_unique([definition.variable for definition in node.variable_definitions or ()])

    def enter_variable(self, node: ast.VariableNode, key: object, *_: object) -> None:
        if key != "variable":  # That is its definition.
            self.variable_use_counts[node.name.value] += 1

    def enter_object_value(self, node: ast.ObjectValueNode, *_: object) -> None:
        _require_unique(node.fields)

    def enter_field(self, node: ast.FieldNode, *_: object) -> None:
        _require_unique(node.arguments or ())
        name, field = node.name.value, node.name.value[:MAX_FIELD_LENGTH]
        self.field_names.add(name)
        if _MINTING_MUTATION.search(name):
            detail = f"only the operator can run {field}, from outside the box"
            raise DenialError(reasons.CREATES_CREDENTIAL, detail, field=field)
        if _CREDENTIAL_FIELD.fullmatch(name):
            detail = f"remove {field} from the query"
            raise DenialError(reasons.REVEALS_CREDENTIAL, detail, field=field)


def _require_unique(nodes: Sequence[Any]) -> None:
    names = set()
    for name in (node.name.value if node.name else "" for node in nodes):
        if name in names:
            raise create_malformed_denial(f"the query defines {quote_text(name)} twice. Remove one")
        names.add(name)


def _require_bounded_repetition(use_counts: Counter[str], variables: dict[str, Any]) -> None:
    repeated_length = sum(
        (use_count - 1) * len(json.dumps(variables.get(name)))
        for name, use_count in use_counts.items()
        if use_count > 1
    )
    if repeated_length > MAX_REPEATED_VARIABLE_LENGTH:
        limit = f"{MAX_REPEATED_VARIABLE_LENGTH:,} characters in repeated uses of its variables"
        raise _create_limit_denial(limit)


def _list_mutations(
    document: ast.DocumentNode, operation_name: str | None, variables: dict[str, Any]
) -> list[Mutation]:
    operations = [
        definition
        for definition in document.definitions
        if isinstance(definition, ast.OperationDefinitionNode)
        and operation_name in (None, definition.name and definition.name.value)
    ]
    if len(operations) != 1:
        raise create_malformed_denial('"operationName" must select one operation of the query')
    (operation,) = operations
    if operation.operation is ast.OperationType.QUERY:
        return []
    values = dict(_list_variable_values(operation, variables))
    mutations = [
        Mutation(
            field.name.value,
            {a.name.value: value_from_ast_untyped(a.value, values) for a in field.arguments or ()},
        )
        for field in _list_root_fields(document, operation)
        if field.name.value != "__typename"
    ]
    if len(mutations) > MAX_MUTATION_COUNT:
        raise _create_limit_denial(f"{MAX_MUTATION_COUNT} mutations")
    return mutations


def _list_variable_values(
    operation: ast.OperationDefinitionNode, variables: dict[str, Any]
) -> Iterator[tuple[str, Any]]:
    for definition in operation.variable_definitions or ():
        name, default = definition.variable.name.value, definition.default_value
        default_value = value_from_ast_untyped(default) if default else None
        value = variables.get(name, default_value)
        # Servers disagree on whether the default replaces a null.
        if value is None and default_value is not None:
            detail = (
                f"the variable {quote_text(name)} is null and has a default. Remove one of them"
            )
            raise create_malformed_denial(detail)
        yield name, value


def _list_root_fields(
    document: ast.DocumentNode, operation: ast.OperationDefinitionNode
) -> Iterator[ast.FieldNode]:
    unvisited_fragments = {
        definition.name.value: definition
        for definition in document.definitions
        if isinstance(definition, ast.FragmentDefinitionNode)
    }
    selections = list(operation.selection_set.selections)
    for selection in selections:
        if isinstance(selection, ast.FieldNode):
            yield selection
        elif isinstance(selection, ast.InlineFragmentNode):
            selections += selection.selection_set.selections
        elif isinstance(selection, ast.FragmentSpreadNode) and (
            fragment := unvisited_fragments.pop(selection.name.value, None)
        ):
            selections += fragment.selection_set.selections


def _create_limit_denial(limit: str) -> DenialError:
    return DenialError(reasons.BODY_TOO_LARGE, f"a query may have at most {limit}", status=413)
