import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sqlearn.data.choice import Roles
from sqlearn.data.files.opening import open_dataset
from sqlearn.fitting.analysis import analyse
from sqlearn.fitting.model_file import MAX_MODEL_BYTES, read_model, write_model
from sqlearn.fitting.options import Options
from sqlearn.fitting.predicting import Predictor
from tests.data.rooms import fragments, save


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save(fragments(12, seed=1, shown=[0, 1, 2, 3, 4]), folder / "new.csv")
    return folder


@pytest.fixture(scope="module")
def model(folder):
    rows = save(fragments(2000, seed=0, shown=[1, 4]), folder / "rows.csv")
    return analyse(
        open_dataset([rows], None, Roles(label="occupied")), Options(banded=["temp"])
    ).model


@pytest.fixture(scope="module")
def document(folder, model):
    write_model(folder / "model.json", model)
    return json.loads((folder / "model.json").read_text())


def test_a_model_comes_back_exactly(folder, model, document):
    assert (document["format"], document["version"]) == ("sqlearn-model", 2)
    assert read_model(folder / "model.json") == model


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_model_saved_again_on_windows(tmp_path, model, document, encoding):
    (tmp_path / "m.json").write_text(json.dumps(document, indent=4), encoding, newline="\r\n")
    assert read_model(tmp_path / "m.json") == model


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: json.dumps(d | {"version": 3}), "format version 3, but this sqlearn reads"),
        (lambda d: json.dumps(d | {"kind": "forest"}), 'lacks "kind"'),
        (lambda d: json.dumps(d | {"noise_rate": float("nan")}), "NaN is not a finite number"),
        (lambda d: json.dumps(d | {"transition_matrix": [[1, 1], [0, 1]]}), "add up to 1"),
        (lambda d: json.dumps(d | {"features": d["features"][1:]}), "equally wide"),
        (lambda d: json.dumps(d | {"score": {}}), r"missing @ \$.score.intercept"),
        (lambda d: json.dumps(d)[:-9], "not valid JSON"),
        (lambda d: "[]", "lacks"),
        (lambda d: "[" * 10**6, "nested too deeply"),
        (lambda d: " " * (MAX_MODEL_BYTES + 1), "limit of 32 MB"),
    ],
)
def test_refusals_name_the_cause(tmp_path, document, change, message):
    (tmp_path / "m.json").write_text(change(document))
    with pytest.raises(ValueError, match=message):
        read_model(tmp_path / "m.json")


ODD = [None, True, 0, -1, 0.5, 1e308, -1e308, 5e-324, 10**400, "", "x", "nan", "co2", [], {}, [[]]]


@pytest.mark.usefixtures("document")
@settings(max_examples=200)
@given(st.data())
def test_any_edit_gives_probabilities_or_a_clear_error(folder, data):
    edited = parent = json.loads((folder / "model.json").read_text())
    while True:
        key = data.draw(
            st.sampled_from(list(parent if type(parent) is dict else range(len(parent))))
        )
        if (
            type(parent[key]) not in (dict, list)
            or not parent[key]
            or not data.draw(st.integers(0, 7))
        ):
            break
        parent = parent[key]
    if data.draw(st.integers(0, 3)):
        parent[key] = data.draw(st.sampled_from(ODD))
    else:
        del parent[key]
    (folder / "fuzzed.json").write_text(json.dumps(edited))
    try:
        model = read_model(folder / "fuzzed.json")
        [(*_, chances)] = Predictor(model, allow_absent=True).read(folder / "new.csv")
    except ValueError as error:
        assert type(error) is ValueError  # noqa: PT017
        return
    assert len(chances) == 12
    assert ((chances >= 0) & (chances <= 1)).all()
