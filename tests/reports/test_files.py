"""One whole report on runs with hostile names, opened in the programs that its files are for."""

import html
import json
import os
import re
import subprocess

import pytest
from markdown_it import MarkdownIt

import pcdet
from pcdet.reports.tables import as_csv
from tests.fixtures.folders import changed, plain_metrics, write_run, write_supervised
from tests.fixtures.runs import read_csv

CLASS = "=1;@<img src=x onerror=f()>"
VARIANTS = [
    "_$x^{$\\input{x}%&#~",
    "<script>f()<script>",
    "=cmd|'x'!A1",
    "[a](b) *c* `d` www.e.f",
    "é 車 --\t\x01\nz",
]

PROBE = """<iframe id="frame" src="report.html" style="border: 0"></iframe><pre id="found"></pre><script>
onload = () => {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const measure = width => {
    frame.style.width = width + "px";
    const inside = (a, b) => Math.min(a.left - b.left, b.right - a.right, a.top - b.top, b.bottom - a.bottom) > -2;
    const cut = text => !inside(text.getBoundingClientRect(), text.ownerSVGElement.getBoundingClientRect());
    return {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      lowest: Math.min(...all("figure svg").map(svg => svg.getBoundingClientRect().height)),
      cut: all("svg text").filter(cut).map(text => text.textContent),
    };
  };
  found.textContent = JSON.stringify({
    layouts: [1200, 380].map(measure),
    active: all("script, img, iframe, link").length,
    fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
    links: all("a").map(link => link.getAttribute("href")),
    ids: all("h2").map(heading => "#" + heading.id),
    cells: all("td, th").map(cell => cell.textContent),
    drawn: all("svg").map(svg => [...svg.querySelectorAll("text")].map(text => text.textContent)),
  });
};
</script>"""


@pytest.fixture(scope="module")
def folder(base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("a study é")
    config = changed(base, data__classes=[CLASS], data__name="custom", data__root=folder / "gone")
    details = {"metrics": plain_metrics, "notes": ["The data is simulated."]}
    for place, name in enumerate(["random", *VARIANTS]):
        for seed in 0, 1:
            curve = [(0, 10 + seed), (400 - 50 * place, 20 + place), (900 - 50 * place, 30 + place + seed)]
            run = changed(config, seed=seed, active__strategy={"name": "crb" if place else name})
            write_run(folder / name / f"seed_{seed}", run, curve, **details)
    write_supervised(folder / "all_labels/seed_0", config, 50, metrics=plain_metrics)
    return pcdet.report([folder], folder).parent


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, encoding="utf-8", timeout=120, **options).stdout


def test_the_page_in_a_browser(folder, program, tmp_path):
    (tmp_path / "report.html").write_bytes((folder / "report.html").read_bytes())
    (tmp_path / "probe.html").write_text(PROBE)
    flags = ["headless", "disable-gpu", "no-first-run", "disable-background-networking", "disable-component-update"]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND", "allow-file-access-from-files", "dump-dom"]
    flags += [f"user-data-dir={tmp_path / 'profile'}", *["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)]
    browser = program("chromium", "chromium-browser", "google-chrome")
    dom = run(browser, *(f"--{flag}" for flag in flags), (tmp_path / "probe.html").as_uri())
    found = json.loads(html.unescape(re.search(r'<pre id="found">(.*)</pre>', dom)[1]))

    assert (found["active"], found["fetched"]) == (0, 0)
    for layout in found["layouts"]:
        assert (layout["overflow"], layout["cut"]) == (0, []) and layout["lowest"] > 100
    assert all(link in found["ids"] or (folder / link).is_file() for link in found["links"])
    assert {CLASS, *VARIANTS[:4]} <= set(found["cells"])
    assert len(found["drawn"]) == 4
    assert all({"Simulated data", *VARIANTS[:4]} <= set(texts) for texts in found["drawn"])


def test_the_tables_compile_and_show_the_names(folder, program, tmp_path):
    tables = (folder / "tables.tex").read_text(encoding="ascii")
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{tables}\\end{{document}}")
    run(program("pdflatex"), "-halt-on-error", "-interaction=batchmode", "-no-shell-escape", "paper.tex", cwd=tmp_path)
    text = run(program("pdftotext"), "-layout", "paper.pdf", "-", cwd=tmp_path)
    assert all(name in text for name in ("<script>f()<script>", "\\input{x}%&#", "[a](b) *c*", "(U+8ECA) --"))
    captions = re.findall(r"\\caption.*", tables)
    assert len(captions) == text.count("Table ") >= 5 and all("simulated" in caption for caption in captions)


def test_the_figures_are_vectors_with_their_fonts_and_say_that_they_are_simulated(folder, program):
    figures = sorted(folder.glob("*.pdf"))
    assert [figure.stem for figure in figures] == ["ap_by_boxes", "ap_by_frames", "class_balance", "map"]
    for figure in figures:
        fonts = run(program("pdffonts"), figure).splitlines()[2:]
        assert fonts and all(re.search(r"TrueType +\S+ +yes", font) for font in fonts)
        assert b"/Subtype /Image" not in figure.read_bytes()
        assert "Simulated data" in run(program("pdftotext"), figure, "-")
    assert (folder / "map.png").read_bytes().startswith(b"\x89PNG")


def test_markdown_shows_the_names_and_nothing_else(folder):
    page = MarkdownIt("commonmark").enable("table").render((folder / "tables.md").read_text(encoding="utf-8"))
    assert set(re.findall(r"<(\w+)", page)) == {"h3", "table", "thead", "tbody", "tr", "th", "td", "p"}
    assert {CLASS, *VARIANTS[:4]} <= set(map(html.unescape, re.findall(r">([^<]*)</t[dh]>", page)))
    assert all("simulated" in title for title in re.findall("<h3>.*", page))


def test_no_cell_of_a_csv_file_is_a_formula(folder):
    for path in folder.glob("*.csv"):
        rows = read_csv(path)
        pieces = {piece for row in rows for cell in (*row, *row.values()) for piece in cell.split(";")}
        assert not [piece for piece in pieces if re.match(r"[=+@]|-\D", piece)]
        assert {row["simulated"] for row in rows} == {"true"} and "'=cmd|'x'!A1" in pieces
    assert as_csv([{"a": -1.23456, "b": "-1"}]) == "a,b\n-1.2346,'-1\n"


def test_a_report_says_that_its_data_is_gone(folder):
    assert "gone has moved or is gone" in (folder / "report.html").read_text(encoding="utf-8")
