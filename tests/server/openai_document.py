"""Checks values against the schemas in OpenAI's OpenAPI document."""

import gzip
import re

import jsonschema
import yaml

REFERENCE = "#/components/schemas/"


class OpenAIDocument:
    """Parsing all of it takes seconds, so each schema is cut out of the text and parsed when it is first needed."""

    def __init__(self, path):
        text = gzip.decompress(path.read_bytes()).decode()
        section = re.split(r"^  \S", text.partition("\ncomponents:\n  schemas:\n")[2], maxsplit=1, flags=re.M)[0]
        parts = re.split(r"^    ([\w.-]+):\n", section, flags=re.M)
        self.sources = dict(zip(parts[1::2], parts[2::2], strict=True))
        self.schemas = {}
        self.validators = {}

    def load(self, name):
        if name not in self.schemas:
            self.schemas[name] = None  # a schema may refer to itself
            loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
            self.schemas[name] = self.as_json_schema(yaml.load(self.sources[name], loader))

    def as_json_schema(self, node):
        """Loads what it refers to, and spells out `nullable`, which the document keeps from OpenAPI 3.0."""
        if isinstance(node, list):
            return [self.as_json_schema(item) for item in node]
        if not isinstance(node, dict):
            return node
        if str(node.get("$ref")).startswith(REFERENCE):
            self.load(node["$ref"].removeprefix(REFERENCE))
        schema = {key: self.as_json_schema(value) for key, value in node.items()}
        return {"anyOf": [schema, {"type": "null"}]} if node.get("nullable") is True else schema

    def check(self, name, value):
        if name not in self.validators:
            self.load(name)
            root = {"$ref": REFERENCE + name, "components": {"schemas": self.schemas}}
            self.validators[name] = jsonschema.Draft202012Validator(root)
        error = jsonschema.exceptions.best_match(self.validators[name].iter_errors(value))
        assert error is None, f"not a {name}, at {error.json_path}: {error.message}\n{value}"
