"""Google's discovery documents, which say what a request may look like."""

import json
import re
from functools import cache
from importlib.resources import files
from typing import Any

from slurm_tpu.emulator.cloud.fields import Mask
from slurm_tpu.emulator.cloud.wire import ApiError, Json

INTEGER = r"-?[0-9]{1,20}"
FORMATS = {
    "int32": INTEGER,
    "int64": INTEGER,
    "uint32": INTEGER,
    "uint64": INTEGER,
    "google-duration": r"-?[0-9]{1,12}(\.[0-9]{1,9})?s",
    "google-datetime": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)",
}
TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "array": (list,),
    "object": (dict,),
}


class Document:
    def __init__(self, source: Json) -> None:
        self._source = source
        self._schemas: Json = source["schemas"]
        self._routes: dict[tuple[str, frozenset[str]], list[tuple[re.Pattern[str], Json]]] = {}
        self._methods: list[Json] = []
        resources = [source]
        while resources:
            resource = resources.pop()
            resources += resource.get("resources", {}).values()
            self._methods += resource.get("methods", {}).values()

    def route(self, verb: str, path: str, served: frozenset[str]) -> tuple[Json, list[str]] | None:
        """The method at a path, and the path's variables in order."""
        if (verb, served) not in self._routes:
            methods = [m for m in self._methods if m["httpMethod"] == verb and m["id"] in served]
            self._routes[verb, served] = [(self._pattern(method), method) for method in methods]
        for pattern, method in self._routes[verb, served]:
            if match := pattern.fullmatch(path):
                return method, list(match.groups())
        return None

    def _pattern(self, method: Json) -> re.Pattern[str]:
        path = self._source["servicePath"] + method.get("flatPath", method["path"])
        # A colon starts a custom verb, except in a project such as `example.com:lab`.
        path = re.sub(r"projects/\{\w+\}", "projects/([^/]+)", path)
        return re.compile(re.sub(r"\{\w+\}", "([^/:]+)", path))

    def check_query(self, method: Json, query: dict[str, str]) -> None:
        own = method.get("parameters", {})
        for name, value in query.items():
            spec = own.get(name) or self._source["parameters"].get(name.removeprefix("$"))
            if name == "$.xgafv":
                continue
            if spec is None or spec["location"] != "query":
                raise ApiError(400, f'Unknown name "{name}": Cannot bind query parameter.')
            pattern = "(?i)true|false" if spec["type"] == "boolean" else FORMATS.get(spec.get("format"))
            if pattern and not re.fullmatch(pattern, value):
                raise ApiError(400, f"Invalid value at '{name}' ({spec['type']}), \"{value}\"")

    def check_value(self, value: Any, spec: Json, where: str) -> Any:
        """The value without its nulls, which mean "not set", or an error that names the bad field."""
        spec = self._resolve(spec)
        if spec["type"] == "any":
            return value
        pattern = FORMATS.get(spec.get("format", ""))
        if pattern:
            valid = type(value) in (int, str) and re.fullmatch(pattern, str(value)) is not None
        elif "enum" in spec:
            # Google's generated clients send an enum's number, which the document does not list.
            valid = value in spec["enum"] or (type(value) is int and self._source["name"] != "compute")
        else:
            valid = type(value) in TYPES[spec["type"]]
        if not valid:
            raise ApiError(400, f"Invalid value at '{where}' ({spec['type']}), {json.dumps(value)[:80]}")
        if isinstance(value, list):
            return [self.check_value(item, spec["items"], f"{where}[{i}]") for i, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        checked = {}
        for key, item in value.items():
            if not (below := self._field(spec, key)):
                unknown = f"Unknown name \"{key}\" at '{where}': Cannot find field."
                raise ApiError(400, f"Invalid JSON payload received. {unknown}")
            if item is not None:
                checked[key] = self.check_value(item, below, f"{where}.{key}")
        return checked

    def known_part(self, value: Any, spec: Json) -> Any:
        spec = self._resolve(spec)
        if isinstance(value, list):
            return [self.known_part(item, spec["items"]) for item in value]
        if not isinstance(value, dict) or spec["type"] == "any":
            return value
        known = ((key, self._field(spec, key)) for key in value)
        return {key: self.known_part(value[key], below) for key, below in known if below}

    def check_mask(self, mask: Mask, spec: Json) -> None:
        spec = self._resolve(spec)
        if spec["type"] == "array":
            self.check_mask(mask, spec["items"])
        elif spec["type"] != "any":
            for key, below in mask.items():
                if field := self._field(spec, key):
                    self.check_mask(below, field)
                elif key != "*":
                    raise ApiError(400, f"Invalid field selection {key}")

    def _resolve(self, spec: Json) -> Json:
        return self._schemas[spec["$ref"]] if "$ref" in spec else spec

    @staticmethod
    def _field(spec: Json, key: str) -> Json | None:
        field: Json | None = spec.get("properties", {}).get(key) or spec.get("additionalProperties")
        return field


@cache
def document(name: str) -> Document:
    """A document that google-api-python-client bundles, such as `tpu.v2`; read once, when first needed."""
    path = files("googleapiclient") / "discovery_cache" / "documents" / f"{name}.json"
    return Document(json.loads(path.read_bytes()))
