"""The OpenAPI description, made from the routes and the types of their answers."""

import inspect
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, get_args, get_type_hints

import msgspec
from aiohttp import web

from rerunwatch.daemon.web.paging import Query
from rerunwatch.daemon.web.routes import JSON, ApiRoute

_PLACE = "#/components/schemas/{name}"
_LOGIN = "Any user name, with `http_password` or else the token in the file that `watch` names."


class ErrorAnswer(msgspec.Struct):
    error: str


def describe_api(routes: Sequence[ApiRoute]) -> dict[str, Any]:
    kinds: list[Any] = [ErrorAnswer]
    places: list[dict[str, Any]] = [{}]

    def content(kind: Any) -> dict[str, Any]:
        """It is filled in below, since all the schemas must be named together."""
        kinds.append(kind)
        places.append({})
        return {"content": {JSON: {"schema": places[-1]}}}

    fields = msgspec.json.schema(Query)["$defs"]["Query"]["properties"]
    paths = {}
    for route in routes:
        hints = get_type_hints(route.answer)
        result = hints["return"]
        if result is web.Response:
            answers: dict[str, Any] = {"204": {"description": "Done."}}
        else:
            found = get_args(result)[0] if type(None) in get_args(result) else result
            body = content(found) if route.media == JSON else {"content": {route.media: {}}}
            answers = {"200": {"description": "The answer.", **body}}
        operation: dict[str, Any] = {
            "operationId": route.path,
            "summary": inspect.getdoc(route.answer),
            "parameters": [
                {
                    "name": name,
                    "in": "query",
                    "required": name in ("id", "name"),
                    "schema": fields[name],
                }
                for name in route.parameters.split()
            ],
            "responses": answers | {"default": {"$ref": "#/components/responses/Error"}},
        }
        if "body" in hints:
            operation["requestBody"] = {"required": True, **content(hints["body"])}
        if "upload" in hints:
            operation["requestBody"] = {"required": True, "content": {"*/*": {}}}
        if route.method == "POST" and not route.public:
            operation["security"] = [{"basic": []}]
        paths[f"/api/{route.path}"] = {route.method.lower(): operation}
    schemas, named = msgspec.json.schema_components(kinds, ref_template=_PLACE)
    for place, schema in zip(places, schemas, strict=True):
        place.update(schema)
    return {
        "openapi": "3.1.0",
        "info": {"title": "rerunwatch", "version": version("rerunwatch")},
        "security": [{}, {"basic": []}],
        "paths": paths,
        "components": {
            "schemas": named,
            "responses": {
                "Error": {"description": "Why not.", "content": {JSON: {"schema": places[0]}}}
            },
            "securitySchemes": {
                "basic": {"type": "http", "scheme": "basic", "description": _LOGIN}
            },
        },
    }
