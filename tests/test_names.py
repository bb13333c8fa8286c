"""A class's name is enough to find it."""

import re
from collections import defaultdict
from pathlib import Path

import oracles

ROOT = Path(__file__).parents[1]


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for path in (*ROOT.glob("oracles/**/*.py"), *ROOT.glob("sqlearn/**/*.py")):
        for name in re.findall(r"^ *class (\w+)[(:\[]", path.read_text("utf-8"), re.MULTILINE):
            places[name].append(str(path.relative_to(ROOT)))
    assert len(places["Oracle"]) == 1
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}


def test_oracles_has_every_name_that_it_lists():
    assert [name for name in oracles.__all__ if not hasattr(oracles, name)] == []
