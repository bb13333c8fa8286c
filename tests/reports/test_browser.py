"""The pages as Chromium lays them out."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from sqlearn import load_results
from sqlearn.reports import write_analysis_report, write_report
from tests.reports.examples import HOSTILE, findings

CHROMIUM = shutil.which("chromium")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--allow-file-access-from-files",
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]
# The pages allow no script, so an outer page frames each of them, wide and narrow, and measures it.
PROBE = """<script>
function measure(frame) {
  const page = frame.contentDocument, all = query => [...page.querySelectorAll(query)];
  const box = element => element.getBoundingClientRect();
  const inside = (a, b) => a.left >= b.left - 1 && a.right <= b.right + 1
                        && a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
  return {
    title: page.title,
    active: all("script, img, [onerror]").length,
    fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    widths: all("figure > svg").map(svg => box(svg).width),
    texts: all("svg text").map(text => text.textContent),
    cut: all("svg text").filter(text => !inside(box(text), box(text.closest("svg"))))
                        .map(text => text.textContent),
  };
}
onload = () => {
  result.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(measure));
};
</script><pre id="result"></pre>"""


@pytest.mark.skipif(not (CHROMIUM or os.environ.get("CI")), reason="needs Chromium")
def test_pages_fit_show_their_figures_and_run_nothing(hostile, tmp_path):
    write_report(load_results(hostile), tmp_path)
    shutil.rmtree(tmp_path / "figures")
    write_analysis_report(tmp_path / "analysis.html", findings(HOSTILE))
    titles = {"report": "-$x$ & 'y'", "analysis": "Fitted risk score"}
    cases = [(name, width) for name in titles for width in (1200, 400)]
    frames = "".join(f'<iframe src="{name}.html" width={width}></iframe>' for name, width in cases)
    (probe := tmp_path / "probe.html").write_text(PROBE + frames, encoding="utf-8")
    profile = f"--user-data-dir={tmp_path / 'profile'}"
    command = [CHROMIUM or "chromium", *FLAGS, profile, "--dump-dom", probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    measured = json.loads(html.unescape(re.search('<pre id="result">(.*?)</pre>', dom)[1]))
    for (name, width), page in zip(cases, measured, strict=True):
        assert page["title"] == titles[name]
        assert (page["active"], page["fetched"], page["overflow"], page["cut"]) == (0, 0, 0, [])
        assert len(page["widths"]) >= 2
        assert all(200 < figure < width for figure in page["widths"])
        assert any(HOSTILE[0] in text for text in page["texts"])
