import copy
import json
import random

import attrs
import pytest

from sqlearn import load_results
from sqlearn.experiments import results as results_module
from sqlearn.reports.choice import drawings
from tests.reports.examples import Parsed, results

STRANGE = [None, True, -1, 10**400, float("nan"), 1e308, "", "\ud800<", [], [[]], {}, {"a": [1]}]


def test_results_come_back_as_they_were_saved(small, tmp_path):
    found = load_results(small)
    found.save(tmp_path)
    assert load_results(tmp_path / "results.json") == found
    assert (tmp_path / "results.json").read_bytes() == (small / "results.json").read_bytes()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not the results.json"),
        (b"rate,error\n0.1,0.2\n", "not the results.json"),
        (b"\x80\x04\x95pickle", "not the results.json"),
        (b"[" * 10**6, "not the results.json"),
        (b'{"format": 1, "model": {}}', "not the results.json"),
        (b'{"format": 2, "trials": []}', "format 2, but this version reads 1"),
        (b'{"format": 1, "trials": []}', "is damaged"),
    ],
    ids=range(7),
)
def test_a_foreign_file_is_refused(tmp_path, content, message):
    (tmp_path / "results.json").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        load_results(tmp_path)


def test_an_absent_or_vast_file_is_refused(small, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="no file"):
        load_results(tmp_path)
    monkeypatch.setattr(results_module, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="limit of 100 bytes"):
        load_results(small)


def damaged(stored, rng):
    """The file with some bytes changed, or with one value replaced or removed."""
    if rng.random() < 0.2:
        text = json.dumps(stored).encode()
        start = rng.randrange(len(text))
        return text[:start] + rng.randbytes(rng.randrange(3)) + text[start + rng.randrange(50) :]
    node = stored = copy.deepcopy(stored)
    while True:
        key = rng.choice([*node, *["trials", "_boundary"] * 4] if type(node) is dict else [0, -1])
        if type(node) is dict and key not in node:
            continue
        if not (isinstance(node[key], list | dict) and node[key] and rng.random() < 0.8):
            break
        node = node[key]
    if rng.random() < 0.2:
        del node[key]
    else:
        node[key] = rng.choice(STRANGE)
    return json.dumps(stored).encode()


def test_a_damaged_file_is_refused_by_name_or_can_be_printed_and_drawn(small, tmp_path, ax):
    stored, file = json.loads((small / "results.json").read_bytes()), tmp_path / "results.json"
    rng, refusals, rounds = random.Random(0), [], 200
    for _ in range(rounds):
        file.write_bytes(damaged(stored, rng))
        try:
            found = load_results(file)
        except ValueError as refusal:
            refusals.append(str(refusal))
            continue
        (repr(found) + found._repr_html_()).encode()
        for drawing in drawings(found):
            drawing.plot(ax.figure.add_subplot())
    assert 0 < len(refusals) < rounds
    assert all(str(file) in refusal for refusal in refusals)


def test_a_notebook_gets_tables_and_verdicts_and_no_whole_page(small):
    part = Parsed(load_results(small)._repr_html_())
    assert {"Means of 2 trials", "rate", "0.3", "held"} <= set(part.texts)
    assert "table" in part.tags
    assert not {"html", "body", "meta"} & set(part.tags)


def test_a_kinds_own_curves_replace_the_summary():
    found = results([{"rate": 0.1, "in_trials": 1}], ["rate"])
    assert "in_trials" in repr(found)
    printed = repr(attrs.evolve(found, tables={"curves": [{"rate": 0.1, "in_curves": 1}]}))
    assert ("in_trials" in printed, "in_curves" in printed) == (False, True)
