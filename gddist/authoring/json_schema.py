"""The job's JSON Schema. Pydantic describes values once they are tidied; this adds the forms that people type."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from gddist.families.registry import FAMILIES
from gddist.job.schema import Job
from gddist.options import sections, values

Json = dict[str, Any]

_DRAFT = "http://json-schema.org/draft-07/schema#"  # the one that every editor reads
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
# In quotes, or from a YAML 1.1 reader, to which 1e-3 is text.
_NUMERAL = r"^\s*[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
_YES_OR_NO = ("true", "false", "yes", "no")
_ONE_OR_ZERO: Json = {"type": "integer", "minimum": 0, "maximum": 1}
_SCALAR: Json = {"type": ["string", "number", "boolean", "null"]}


def _either(*forms: Json) -> Json:
    return {"anyOf": [part for form in forms for part in (form["anyOf"] if list(form) == ["anyOf"] else [form])]}


def _in_any_case(words: Iterable[str]) -> str:
    """JSON Schema's patterns have no flag for it."""
    spelt = (re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", word) for word in words)
    return "|".join(spelt).replace(" ", r"\s+")


def _words(words: Iterable[str]) -> Json:
    return {"type": "string", "pattern": rf"^\s*({_in_any_case(words)})\s*$"}


def _keywords(tidy: Json) -> Json:
    """The list gives an editor its completions."""
    choices = tidy.get("enum") or ([tidy["const"]] if "const" in tidy else [])
    words = [choice for choice in choices if isinstance(choice, str)]
    return _either({"enum": choices}, _words(words)) if choices else tidy


def _amount(units: Iterable[str]) -> Json:
    return {"type": ["string", "number"], "pattern": rf"^\s*({values.AMOUNT}) *({_in_any_case(units)})\s*$"}


def _with_list_operand(test: Json) -> Json:
    return test | {"items": [*test["items"][:-1], _either(_SCALAR, {"type": "array", "items": _SCALAR})]}


# For each validator that changes what is accepted: from the schema of its inner value to that of its input.
_INPUTS: dict[Callable[..., Any], Callable[[Json], Json]] = {
    values.as_text: lambda tidy: tidy | {"type": ["string", "number", "boolean"]},
    values.as_list: lambda tidy: _either(tidy["items"], tidy),
    values.as_rows: lambda tidy: _either(tidy, tidy["items"]),
    values.folded: _keywords,
    values.fitting_operand: _with_list_operand,
    values.duration: lambda _: _amount(values.SECONDS),
    values.memory: lambda _: _amount(values.BYTES),
    sections.known_loss: lambda _: _keywords({"enum": list(FAMILIES)}),
    sections.Model.yes_or_no: lambda tidy: _either(_keywords(tidy), _words(_YES_OR_NO), _ONE_OR_ZERO),
}


class _AsTyped(GenerateJsonSchema):
    def generate_inner(self, schema: Any) -> Json:
        """Pydantic leaves a bound under its own name when a validator stands between it and its value."""
        found = {_BOUNDS.get(key, key): value for key, value in super().generate_inner(schema).items()}
        if "minLength" in found and "anyOf" in found:
            found["minItems"] = found.pop("minLength")
        return found

    def function_before_schema(self, schema: Any) -> Json:
        inner = self.generate_inner(schema["schema"])
        return _INPUTS.get(schema["function"]["function"], dict)(inner)

    function_after_schema = function_before_schema

    def float_schema(self, schema: Any) -> Json:
        return super().float_schema(schema) | {"type": ["number", "string"], "pattern": _NUMERAL}

    def int_schema(self, schema: Any) -> Json:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": _NUMERAL}

    def bool_schema(self, schema: Any) -> Json:
        return _either({"type": "boolean"}, _words([*_YES_OR_NO, "on", "off", *"tfyn01"]), _ONE_OR_ZERO)

    def any_schema(self, schema: Any) -> Json:
        """A value to compare with."""
        return dict(_SCALAR)

    def tuple_schema(self, schema: Any) -> Json:
        return {"items" if key == "prefixItems" else key: value for key, value in super().tuple_schema(schema).items()}

    def tagged_union_schema(self, schema: Any) -> Json:
        return _either(*map(self.generate_inner, schema["choices"].values()))

    def nullable_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Json:
        """Null means the default."""
        found = super().default_schema(schema)
        default = {} if (value := found.pop("default", None)) is None else {"default": value}
        return _either(found, {"type": "null"}) | default

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def job_schema() -> Json:
    found = Job.model_json_schema(ref_template="#/definitions/{model}", schema_generator=_AsTyped)
    definitions = found.pop("$defs")
    long_form = definitions["Validation"]
    fraction, *_ = long_form["properties"]["fraction"]["anyOf"]
    path, paths, _ = long_form["properties"]["path"]["anyOf"]
    definitions["Validation"] = _either(long_form, fraction, path | {"type": "string"}, paths)
    return {"$schema": _DRAFT, **found, "title": "gddist job", "definitions": definitions}
