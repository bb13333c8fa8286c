"""Every ``python`` block in the docs runs, in order, in one namespace and folder for each page.

A block whose first line is ``# file: NAME`` is saved under that name instead, and a line of a
``console`` block that starts with ``$ sqlearn`` is run and must succeed.
"""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    text = page.read_text(encoding="utf-8")
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link

    namespace = {"__name__": "__main__"}
    for language, code in BLOCK.findall(text):
        if saved := re.match(r"# file: (\S+)\n", code):
            Path(saved[1]).write_text(code[saved.end() :], encoding="utf-8")
        elif language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "console":
            for line in re.findall(r"^\$ sqlearn (.*)", code.replace("\\\n", " "), re.MULTILINE):
                status, _, errors = cli(*shlex.split(line, comments=True))
                assert status == 0, errors
