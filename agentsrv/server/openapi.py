"""The API's OpenAPI description, made from the types that validate its requests."""

import inspect
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec import Struct

from agentsrv import api
from agentsrv.result_rows import WORKBOOK
from agentsrv.routes import HEADERS, PATH_FIELD, ROUTES, Refusal, Route

Json = dict[str, Any]

_TEXT = {"schema": {"type": "string"}}
_FOLLOWING = [
    {"name": "follow", "in": "query", "schema": {"type": "boolean"}, "description": "Answer with server-sent events."},
    {"name": "Last-Event-ID", "in": "header", "schema": {"type": "integer", "minimum": 0}},
]
_EVENT = {
    "type": "object",
    "description": "The data of a `message` is a LogLine, and that of the final `end` is the Run.",
    "properties": {"event": {"enum": ["message", "end"]}, "id": {"type": "string"}, "data": {"type": "string"}},
    "required": ["data"],
}
_OTHER_CONTENT: dict[type[Struct], Json] = {
    api.ReadLog: {"text/event-stream": {"schema": _EVENT}},
    api.ReadResult: {"*/*": _TEXT},
    api.ReadWorkbook: {WORKBOOK: _TEXT},
    api.ReadLogText: {"text/plain": _TEXT},
    api.GetProcedure: {"text/plain": _TEXT},
}


def describe() -> Json:
    answers: dict[type[Struct], Any] = {kind: kind.answer_type() for kind in ROUTES if issubclass(kind, api.Request)}
    types = list(dict.fromkeys([Refusal, *ROUTES, *answers.values()]))
    references, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    content = {kind: {"application/json": {"schema": schema}} for kind, schema in zip(types, references, strict=True)}
    paths: dict[str, Json] = {}
    for kind, route in ROUTES.items():
        schema = components.pop(kind.__name__)
        operation = {
            "operationId": kind.__name__,
            "description": f"{inspect.cleandoc(kind.__doc__ or '')}\n\nRole: {route.role}.".lstrip(),
            **_inputs(kind, route, schema),
            "responses": _responses(kind, answers.get(kind), content),
        }
        paths.setdefault(PATH_FIELD.sub(r"{\1}", route.path), {})[route.method.lower()] = operation
    for path, meaning in [("/healthz", "Runs are accepted."), ("/metrics", "Prometheus."), ("/openapi.json", "This.")]:
        responses = {
            "200": {"description": meaning},
            "default": {"description": "Why not.", "content": content[Refusal]},
        }
        paths[path] = {"get": {"responses": responses}}
    paths["/healthz"]["get"]["security"] = []
    return {
        "openapi": "3.1.0",
        "info": {"title": "agentsrv", "version": version("agentsrv")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _inputs(kind: type[Struct], route: Route, schema: Json) -> Json:
    fields, required = dict(schema["properties"]), schema.get("required", [])
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": fields.pop(name)}
        for name, _ in PATH_FIELD.findall(route.path)
    ]
    parameters += [
        {"name": header, "in": "header", "schema": _not_null(fields.pop(name))}
        for name, header in HEADERS.items()
        if name in fields
    ]
    inputs: Json = {"parameters": parameters}
    if not route.has_body:
        parameters += [_in_query(name, field, name in required) for name, field in fields.items()]
    elif fields:
        needed = [name for name in required if name in fields]
        body = {"type": "object", "properties": fields, "required": needed, "additionalProperties": False}
        inputs["requestBody"] = {"required": bool(needed), "content": {"application/json": {"schema": body}}}
        if "text" in fields:
            inputs["requestBody"]["content"]["text/plain"] = _TEXT
            parameters += [_in_query(name, field, False) for name, field in fields.items() if name != "text"]
    if kind is api.ReadLog:
        parameters += _FOLLOWING
    return inputs


def _in_query(name: str, field: Json, required: bool) -> Json:
    style = {"style": "deepObject", "explode": True} if field.get("type") == "object" else {}
    return {"name": name, "in": "query", "required": required, "schema": _not_null(field), **style}


def _not_null(field: Json) -> Json:
    """Drop null from a field's schema: outside a body, a field is left out rather than null."""
    choices = [choice for choice in field.get("anyOf", [field]) if choice.get("type") != "null"]
    return choices[0] if len(choices) == 1 else {"anyOf": choices}


def _responses(kind: type[Struct], answer: Any, content: dict[Any, Json]) -> Json:
    responses: Json = {"default": {"description": "Why the request cannot be met.", "content": content[Refusal]}}
    if answer is type(None):
        return {"204": {"description": "Done."}} | responses
    found = (content[answer] if answer else {}) | _OTHER_CONTENT.get(kind, {})
    responses["200"] = {"description": "The answer.", "content": found}
    if answer is api.Run and "wait" in kind.__struct_fields__:
        either = {"anyOf": [content[each]["application/json"]["schema"] for each in (api.Run, Refusal)]}
        responses["409"] = {"description": "Refused.", "content": {"application/json": {"schema": either}}}
        responses["422"] = {"description": "With `wait`: the run did not succeed.", "content": found}
    if issubclass(kind, api.StartRun):
        responses["202"] = {"description": "Without `wait`: the run is stored.", "content": found}
    return responses
