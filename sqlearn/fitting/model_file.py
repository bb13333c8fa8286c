"""Models as versioned JSON. A model holds weights and averages, and no row of any input."""

import json
import math
from pathlib import Path
from typing import Any, TypeAlias

import attrs
import cattrs
from cattrs.preconf.json import make_converter

from sqlearn.cells.score import Estimate
from sqlearn.data.names import name_key
from sqlearn.fitting.class_model import ClassModel
from sqlearn.fitting.model import Model
from sqlearn.fitting.transitions import uniform_flips
from sqlearn.output import write_text

SavedModel: TypeAlias = Model | ClassModel

FORMAT = "sqlearn-model"
VERSION = 2
KINDS: dict[type[SavedModel], str] = {Model: "two-class risk score", ClassModel: "class scores"}
"""The kind says how to read the other keys."""
MAX_MODEL_BYTES = 2**25

_converter = make_converter(forbid_extra_keys=True)


@_converter.register_unstructure_hook
def _estimate(estimate: Estimate) -> dict[str, float | str | None]:
    """JSON has no infinity, so an open end is the text "inf" or "-inf", which `float` reads."""
    fields = attrs.asdict(estimate)
    return {key: str(end) if end and math.isinf(end) else end for key, end in fields.items()}


def write_model(path: Path, model: SavedModel) -> None:
    head = {"format": FORMAT, "version": VERSION, "kind": KINDS[type(model)]}
    text = json.dumps(head | _converter.unstructure(model), indent=1, allow_nan=False) + "\n"
    if len(text) > MAX_MODEL_BYTES:
        raise ValueError(
            f"The model would be over the limit of {MAX_MODEL_BYTES >> 20} MB for a model file. "
            "Merge some classes, or leave out some features."
        )
    write_text(path, text)


def read_model(path: Path) -> SavedModel:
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
    if version == 1:
        document = _from_version_1(document)
    named = document.pop("kind", None)
    if (kind := next((kind for kind, name in KINDS.items() if name == named), None)) is None:
        raise _not_a_model(path, f'it lacks "kind": {" or ".join(map(json.dumps, KINDS.values()))}')
    try:
        model: SavedModel = _converter.structure(document, kind)
    except cattrs.BaseValidationError as error:
        first = cattrs.transform_error(error, format_exception=_reason)[0]
        raise _not_a_model(path, first) from None
    if len({name_key(feature.name) for feature in model.features}) < len(model.features):
        raise _not_a_model(path, "two features have one name")
    return model


def _from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """It had one kind, and one flip rate in the matrix's place."""
    rate = document.pop("noise_rate", None)
    matrix = {"transition_matrix": uniform_flips(rate)} if isinstance(rate, int | float) else {}
    return document | matrix | {"kind": KINDS[Model]}


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


def _reason(error: BaseException, _: type | None) -> str:
    return "a field is missing" if isinstance(error, KeyError) else str(error)[:200].rstrip(".")


def _not_a_model(path: Path, reason: str) -> ValueError:
    return ValueError(f"{path} is not a usable model ({reason}). Write one with 'sqlearn fit'.")
