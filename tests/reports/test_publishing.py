import re
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from pcdet.reports.publishing import publish, render_page
from pcdet.reports.summary import RoundSummary, RunSummary
from tests.fixtures.configs import tiny_config
from tests.fixtures.runs import read_csv, read_scalars

ODD_NAME = '=<script>$x^"&,é'


@pytest.fixture(scope="module")
def summary():
    config = tiny_config("second", "unused", "active.rounds=4", "active.per_round=5", "active.box_budget=12")
    config = config.model_copy(update={"data": config.data.model_copy(update={"classes": ("Car", ODD_NAME)})})
    seconds = {"select": 2.0, "train": 90.0}
    rounds = (
        RoundSummary(0, 10, (30, 0), (9, 0), 10.0, {"Car": 20.0, ODD_NAME: 0.0}, seconds),
        RoundSummary(1, 13, (42, 3), (12, 2), 25.5, {"Car": 40.0, ODD_NAME: 11.0}, seconds),
    )
    return RunSummary(config, rounds, train_frames=52, val_frames=20, simulated=False)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)


def test_the_table_gives_every_percentage_its_denominator(summary):
    table = summary.table()
    assert re.search(r"Car +12 of 13 \(92\.3%\) +30 +12 of 15 \(80\.0%\) +42 of 45 \(93\.3%\)", table)
    assert "13 of 52 (25.0%) training frames" in table
    assert "used 15 of 12 (125.0%); overshoot 3" in table
    assert table.count("%") == len(re.findall(r"\d+ of \d+ \([\d.]+%\)", table))


def test_a_run_says_why_it_stopped_or_that_it_has_not(summary):
    assert "box budget is reached" in summary.table()
    assert "Unfinished: round 0 of 4" in replace(summary, rounds=summary.rounds[:1]).table()


def test_publishing_twice_leaves_one_row_and_one_point_per_round(summary, tmp_path):
    publish(replace(summary, rounds=summary.rounds[:1]), tmp_path)
    publish(summary, tmp_path)
    _, last = read_csv(tmp_path / "rounds.csv")
    assert list(last.values())[:-3] == ["1", "13", "45", "25.5", "3", "15", "3", "42", "3", "12", "3", "40.0", "11.0"]
    assert list(last.items())[-3:] == [("cost", "45"), ("regions", "0"), ("empty_regions", "0")]
    assert list(last)[-4] == f"ap_{ODD_NAME}"
    assert read_scalars(tmp_path / "tensorboard", "rounds/map") == [(0, 10), (1, 25.5)]


def test_the_page_stands_alone_and_keeps_names_as_text(summary):
    page = Page(render_page(summary))
    assert (page.tags.count("svg"), page.tags.count("table"), page.tags.count("script")) == (1, 3, 0)
    assert all(link.startswith("#") for link in page.links)
    assert page.texts.count(ODD_NAME) == 2  # In the legend and in the table of labels.
    assert "3.1 min" in page.texts
    assert "These data are simulated." not in page.texts
