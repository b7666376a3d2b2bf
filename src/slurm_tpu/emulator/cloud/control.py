"""The cloud's controls over HTTP: `POST /emulator/NAME` with the arguments as a JSON object."""

import json
from dataclasses import fields

from pydantic import TypeAdapter, ValidationError, validate_call

from slurm_tpu.emulator.cloud.cloud import Cloud
from slurm_tpu.emulator.cloud.settings import Settings
from slurm_tpu.emulator.cloud.wire import ApiError, Json, Response, json_response

VIEWS = ("settings", "slices", "resources", "calls", "deletions", "counts")
ACTIONS = (
    "configure",
    "stockout",
    "restock",
    "set_unreachable",
    "miscount",
    "fail",
    "clear_faults",
    "preempt",
    "give_notice",
    "terminate",
    "vanish",
    "repair",
    "schedule_maintenance",
    "set_health",
    "plant",
    "plant_policy",
    "clear_logs",
)


def control(cloud: Cloud, verb: str, name: str, body: bytes) -> Response:
    if verb == "GET" and name in VIEWS:
        view = cloud.settings if name == "settings" else getattr(cloud, name)()
        return json_response([vars(item) for item in view] if isinstance(view, list) else vars(view))
    if verb != "POST" or name not in ACTIONS:
        return ApiError(404, f"GET one of {', '.join(VIEWS)}; or POST to {', '.join(ACTIONS)}.").response()
    try:
        arguments = json.loads(body or b"{}")
        if not isinstance(arguments, dict):
            raise ValueError("the body must be a JSON object of arguments")
        if name == "configure":
            cloud.configure(**typed_settings(arguments))
        else:
            validate_call(config={"allow_inf_nan": False})(getattr(cloud, name))(**arguments)
    except ValidationError as error:
        return ApiError(400, _explain(error)).response()
    except (ValueError, LookupError) as error:
        return ApiError(400 if isinstance(error, ValueError) else 404, str(error)).response()
    return json_response({})


def typed_settings(values: Json) -> Json:
    """Settings from outside, each converted to its field's type. Raises ValueError."""
    known = [field.name for field in fields(Settings)]
    if unknown := values.keys() - set(known):
        raise ValueError(f"there is no setting {min(unknown)}; there are {', '.join(known)}")
    try:
        settings = TypeAdapter(Settings).validate_python(values)
    except ValidationError as error:
        raise ValueError(_explain(error)) from None
    return {name: getattr(settings, name) for name in values}


def _explain(error: ValidationError) -> str:
    problems = ([*map(str, it["loc"]), it["msg"].removeprefix("Value error, ")] for it in error.errors())
    return "; ".join(": ".join(problem) for problem in problems)
