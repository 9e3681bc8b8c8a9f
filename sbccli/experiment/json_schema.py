"""The experiment's JSON Schema."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from sbccli.experiment.schema import ExperimentFile
from sbccli.experiment.variants import ARM_KEYS, SCENARIO_KEYS


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> str:
    whole = ExperimentFile.model_json_schema(schema_generator=_WithoutTitles)
    keys = whole["properties"]

    def overrides(properties: dict[str, Any]) -> dict[str, Any]:
        return {"type": ["object", "null"], "properties": properties, "additionalProperties": False}

    # Overrides are checked only once they are merged, so the model itself says little of them.
    fit = {name: {"anyOf": [key, {"type": "null"}]} for name, key in whole["$defs"]["FitSection"]["properties"].items()}
    keys["arms"]["additionalProperties"] = overrides(fit | {name: {} for name in ARM_KEYS})
    labelled = {"type": "object", "additionalProperties": overrides({name: {} for name in SCENARIO_KEYS})}
    keys["grid"]["additionalProperties"] = {"anyOf": [{"type": "array"}, labelled]}
    return (
        json.dumps({"$schema": _WithoutTitles.schema_dialect, **whole, "title": "An experiment of sbc"}, indent=1)
        + "\n"
    )
