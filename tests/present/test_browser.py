"""The report as a real browser builds and lays it out."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from casestore.present.html import html_report
from tests.present.samples import mixed, named, numeric

pytestmark = pytest.mark.browser

MARKUP = "</td><img src=x onerror=alert(1)>\"'<script>1</script>"
PHONE, DESKTOP = 360, 1280

# A headless window cannot be as narrow as a phone, but a frame can.
HARNESS = """<!DOCTYPE html><meta charset="utf-8">{frames}<pre></pre><script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({{contentDocument: page}}) => {{
    const all = selector => [...page.querySelectorAll(selector)];
    all("details").forEach(card => card.open = true);
    return {{
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      scrolling: all(".scroll").map(table => table.scrollWidth > table.clientWidth),
      injected: all("img, script").length,
      title: page.title,
      cells: all("th, td").map(cell => cell.textContent),
    }};
  }}));
</script>"""


def find_browser():
    setting = os.environ.get("CASESTORE_TEST_BROWSER")
    for name in [setting] if setting else ["chromium", "chromium-browser", "google-chrome"]:
        if path := shutil.which(name):
            return path
    pytest.fail(
        "No Chromium found. Put it on PATH or set CASESTORE_TEST_BROWSER to its program; "
        "or leave these tests out with -m 'not browser'.",
        pytrace=False,
    )


def measure(report, folder):
    """Return what the harness finds in a report, at phone and at desktop width."""
    frames = "".join(
        f'<iframe width="{width}" height="800" srcdoc="{html.escape(report)}"></iframe>'
        for width in (PHONE, DESKTOP)
    )
    page = folder / "harness.html"
    page.write_text(HARNESS.format(frames=frames), encoding="utf-8")
    command = [
        find_browser(), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
        "--disable-background-networking", "--disable-component-update", "--disable-sync",
        f"--user-data-dir={folder / 'profile'}", "--dump-dom", page.as_uri(),
    ]  # fmt: skip
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")  # Chromium refuses to start as root with its sandbox.
    result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)
    found = re.search(r"<pre>(.+?)</pre>", result.stdout, re.DOTALL)
    assert found, f"The browser gave no measurements:\n{result.stderr}"
    return json.loads(html.unescape(found[1]))


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    explanations = [named(MARKUP), named("W" * 300), numeric(30), mixed()]
    return measure(html_report(explanations, title=MARKUP), tmp_path_factory.mktemp("browser"))


def test_markup_stays_text(views):
    for view in views:
        assert view["injected"] == 0
        assert view["title"] == MARKUP
        # An id, two labels, a feature's name, and a metadata name with three values.
        assert view["cells"].count(MARKUP) == 8
        assert f"{MARKUP}3" in view["cells"]


def test_tables_scroll_but_the_page_does_not(views):
    phone, desktop = views
    assert (phone["overflow"], desktop["overflow"]) == (0, 0)
    assert all(phone["scrolling"])
    # Only the two tables with very long text need to scroll on a desktop.
    assert sum(desktop["scrolling"]) <= 2
