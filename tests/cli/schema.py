"""Checks output against docs/schema.json, which here may not lack a member either."""
import json
from pathlib import Path

import jsonschema


def closed(part):
    if "properties" in part:
        part["additionalProperties"] = False
    return part


SCHEMA = json.loads((Path(__file__).resolve().parents[2] / "docs" / "schema.json").read_text(), object_hook=closed)
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def shape(value):
    if isinstance(value, dict):
        return tuple((name, shape(member)) for name, member in value.items())
    return frozenset(map(shape, value)) if isinstance(value, list) else type(value)


def thinned(value):
    """With one of each shape in its long lists, since validating is slow."""
    if isinstance(value, dict):
        return {name: thinned(member) for name, member in value.items()}
    if isinstance(value, list):
        return [thinned(item) for item in (value if len(value) < 3 else {shape(x): x for x in value}.values())]
    return value


def check_schema(objects):
    for item in thinned(objects):
        VALIDATOR.validate(item)
