"""Models as versioned JSON. A model holds weights and averages, and no row of any input."""

import json
import math
from pathlib import Path

import attrs
import cattrs
from cattrs.preconf.json import make_converter

from sqlearn.cells.score import Estimate
from sqlearn.data.names import name_key
from sqlearn.fitting.model import Model
from sqlearn.output import write_text

FORMAT = "sqlearn-model"
VERSION = 2
KIND = "two-class risk score"
"""Says how to read the other keys, so that other models can share the format."""
MAX_MODEL_BYTES = 2**25

_converter = make_converter(forbid_extra_keys=True)


@_converter.register_unstructure_hook
def _estimate(estimate: Estimate) -> dict[str, float | str | None]:
    """JSON has no infinity, so an open end is the text "inf" or "-inf", which `float` reads."""
    fields = attrs.asdict(estimate)
    return {key: str(end) if end and math.isinf(end) else end for key, end in fields.items()}


def write_model(path: Path, model: Model) -> None:
    document = {"format": FORMAT, "version": VERSION, "kind": KIND, **_converter.unstructure(model)}
    write_text(path, json.dumps(document, indent=1, allow_nan=False) + "\n")


def read_model(path: Path) -> Model:
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise _not_a_model(path, f"it is over the limit of {MAX_MODEL_BYTES >> 20} MB")
    try:
        document = json.loads(path.read_bytes(), parse_float=_finite, parse_constant=_finite)
    except RecursionError:
        raise _not_a_model(path, "it is nested too deeply") from None
    except ValueError as error:
        raise _not_a_model(path, f"it is not valid JSON: {error}") from None
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise _not_a_model(path, f'it lacks "format": "{FORMAT}"')
    if (version := document.pop("version", None)) not in (1, VERSION):
        raise ValueError(
            f"{path} has format version {repr(version)[:20]}, but this sqlearn reads versions 1 "
            f"to {VERSION}. Use the sqlearn that wrote it, or fit again."
        )
    if version == 1:  # It had one kind, and features without the optional codes and span.
        document["kind"] = KIND
    if document.pop("kind", None) != KIND:
        raise _not_a_model(path, f'it lacks "kind": "{KIND}"')
    try:
        model = _converter.structure(document, Model)
    except cattrs.BaseValidationError as error:
        first = cattrs.transform_error(error, format_exception=_reason)[0]
        raise _not_a_model(path, first) from None
    if len({name_key(feature.name) for feature in model.features}) < len(model.features):
        raise _not_a_model(path, "two features have one name")
    return model


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


def _reason(error: BaseException, _: type | None) -> str:
    return "a field is missing" if isinstance(error, KeyError) else str(error)[:200].rstrip(".")


def _not_a_model(path: Path, reason: str) -> ValueError:
    return ValueError(f"{path} is not a usable model ({reason}). Write one with 'sqlearn fit'.")
