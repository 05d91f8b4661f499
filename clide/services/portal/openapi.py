"""Generates the OpenAPI document from the operations' annotations and docstrings."""

import inspect
import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import msgspec
from starlette.responses import Response

from clide.services.portal.api import Failure, Operation
from clide.util.error_statuses import HTTP_STATUSES

_REF_TEMPLATE = "#/components/schemas/{name}"
_ERROR_DESCRIPTION = "An error. The status of each `code`: " + ", ".join(
    f"`{code}` {status}" for code, status in HTTP_STATUSES.items()
)
_BINARY_CONTENT: dict[str, object] = {"application/octet-stream": {}}


def add_openapi_operation(operations: Sequence[Operation], base_path: str) -> list[Operation]:
    async def describe_api() -> dict[str, Any]:
        """Get this OpenAPI document."""
        return _build_document(all_operations, base_path)

    all_operations = [*operations, Operation("GET", "/api/openapi.json", describe_api, "viewer")]
    return all_operations


def _build_document(operations: Sequence[Operation], base_path: str) -> dict[str, Any]:
    used_types = (
        json_type for operation in operations for json_type in operation.body_and_result_types
    )
    json_types = list(dict.fromkeys([Failure, *filter(_is_json_type, used_types)]))
    schemas, components = msgspec.json.schema_components(json_types, ref_template=_REF_TEMPLATE)
    contents = {
        json_type: {"application/json": {"schema": schema}}
        for json_type, schema in zip(json_types, schemas, strict=True)
    }
    paths: dict[str, dict[str, object]] = {}
    for operation in operations:
        path = re.sub(r":\w+}", "}", operation.path)
        paths.setdefault(path, {})[operation.method.lower()] = _describe_operation(
            operation, contents
        )
    return {
        "openapi": "3.1.0",
        "info": {"title": "clide", "version": "1"},
        "servers": [{"url": base_path or "/"}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer", "description": "See `clide token`."}
            },
        },
    }


def _describe_operation(operation: Operation, contents: dict[Any, Any]) -> dict[str, object]:
    summary, _, details = (inspect.getdoc(operation.handler) or "").partition("\n\n")
    body, result = operation.body_and_result_types
    if result is type(None):
        responses: dict[str, object] = {"204": {"description": "Done."}}
    else:
        description = "Accepted." if operation.status == HTTPStatus.ACCEPTED else "Done."
        response = {"description": description, "content": contents.get(result, _BINARY_CONTENT)}
        responses = {str(operation.status): response}
    entry: dict[str, object] = {
        "operationId": operation.operation_id or operation.handler.__name__.lstrip("_"),
        "summary": summary,
        "description": f"{details}\n\nLeast role: {operation.role}.".strip(),
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"{(\w+)", operation.path)
        ]
        + [
            {"name": name, "in": "query", "schema": {"type": "string"}}
            for name in operation.query_parameters
        ],
        "responses": responses
        | {"default": {"description": _ERROR_DESCRIPTION, "content": contents[Failure]}},
    }
    if body:
        entry["requestBody"] = {"required": True, "content": contents[body]}
    elif operation.takes_bytes:
        entry["requestBody"] = {"required": True, "content": _BINARY_CONTENT}
    return entry


def _is_json_type(json_type: object) -> bool:
    return json_type not in (None, type(None), Response)
