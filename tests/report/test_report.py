import dataclasses
import math
import os
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
import torch
from networks import mlp
from torch import nn

import sumbound
from sumbound import nets, report
from sumbound.errors import InputError
from sumbound.sums.driver.result import Interval, Moment

HOSTILE = '_<script>document.title="x"</script>$\\frac$ 模型 & {{ 1 }}'
LAYER = "<i>$x^{$"
BROWSER = next(filter(shutil.which, ["chromium", "chromium-browser", "google-chrome", "chrome"]), None)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href", "xlink:href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def count():
    exact = sumbound.count(sumbound.Permanent(np.ones((2, 2))), jobs=1)
    return dataclasses.replace(
        exact,
        **{"ln_lower": 10.0, "ln_upper": 10.5, "ln_estimate": 10.2, "exact": False, "certain": False},
        count=None,
        seconds=3.0,
        history=(Moment(0, -math.inf, 900), Moment(0.1, 2, 30), Moment(2, 10, 10.5)),
        methods={"rademacher": Interval(2, 10.5), "importance": Interval(10, math.inf)},
    )


@pytest.fixture(scope="module")
def data():
    return torch.randn(40, 4, generator=torch.Generator().manual_seed(0)), torch.arange(40) % 3


@pytest.fixture(scope="module")
def measured(data):
    model = nn.Sequential()
    model.add_module(LAYER, mlp(4, 5, 3))
    return nets.measure(model, data, norms=True)


@pytest.fixture(scope="module")
def page(tmp_path_factory, count, measured):
    path = tmp_path_factory.mktemp("report") / "page.html"
    report.write({HOSTILE: measured, "second": measured, f"{HOSTILE}.cnf": count}, path)
    return path


def test_the_page_says_what_is_guaranteed(page):
    text = Page(page.read_text("utf-8")).text
    assert "ln Z lies in [10.000000, 10.500000], with 95% confidence. At most 5% of runs" in text
    assert "which is vacuous" in text
    for title in ("Normalised margins", "Effective width by layer", "Bounds side by side", "own interval"):
        assert title in text


def test_names_stay_text_and_nothing_is_fetched(page):
    parsed = Page(page.read_text("utf-8"))
    assert HOSTILE in parsed.text and parsed.text.count(f"{LAYER}.0") >= 3
    assert not {"script", "i", "link", "img"} & set(parsed.tags)
    assert all(link.startswith("#") for link in parsed.links)


@pytest.mark.skipif(not BROWSER, reason="needs Chromium or Chrome on PATH")
def test_chromium_draws_the_page(page, tmp_path):
    from PIL import Image

    quiet = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags = [f"--{flag}" for flag in ("headless", "disable-sync", "dump-dom", *quiet.split())]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND"]  # As if offline.
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={tmp_path}", f"--screenshot={tmp_path}/shot.png", "--window-size=1100,900"]
    run = subprocess.run([BROWSER, *flags, page.as_uri()], capture_output=True, timeout=120, check=True)
    dom = run.stdout.decode()
    assert Page(dom).tags.count("svg") == 6 and "script" not in Page(dom).tags
    assert re.search("<title>(.*)</title>", dom)[1] == "2 networks compared · sumbound"
    pixels = np.array(Image.open(tmp_path / "shot.png").convert("RGB"))
    second_checkpoint = (pixels == (0xEA, 0x58, 0x0C)).all(2)
    assert second_checkpoint.sum() > 200


def test_the_plot_of_a_count_shows_each_interval(count):
    over_time, methods = report.plot(count).axes
    assert over_time.lines[1].get_ydata()[-1] == pytest.approx(0.3)
    assert [text.get_text() for text in methods.get_yticklabels()] == [
        "importance",
        "rademacher",
        "all together",
    ]
    assert ">" in [line.get_marker() for line in methods.lines]


@pytest.mark.parametrize(
    "ends",
    [(3.0, 3.0, 3.0), (-math.inf,) * 3, (-math.inf, 5.0, 5.0), (-math.inf, 0.0, math.inf), (0, 1e9, 1e300)],
)
def test_counts_with_any_ends(count, ends):
    lower, estimate, upper = ends
    changed = dataclasses.replace(count, ln_lower=lower, ln_estimate=estimate, ln_upper=upper, history=())
    assert "<svg" in report.plot(changed)._repr_svg_()


def test_measurements_with_missing_parts(data, tmp_path):
    results = {
        "weights alone": nets.measure(mlp(4, 3), input_shape=(4,)),
        "no labels": nets.measure(mlp(4, 5, 3), data[0]),
        "ReLU6": nets.measure(nn.Sequential(mlp(4, 3), nn.ReLU6()), data),
        "huge\udc80": nets.measure(nn.Sequential(*[nn.Linear(4, 4)] * 3), (data[0] * 1e30, data[1])),
    }
    report.write(nets.Comparison(results), tmp_path / "page.html")
    assert "There is no bound on its error (needs labels)" in (tmp_path / "page.html").read_text("utf-8")
    assert len(report.plot(results["weights alone"]).axes) == 1


def test_an_experiment_brings_its_own_figure(tmp_path):
    experiment = report.Experiment(
        "Squares", "<n> by n.", ["n", "square"], [[None, 1], [2, 4.0]], lambda f: f.subplots(1, 3)
    )
    assert len(report.plot(experiment).axes) == 3
    assert repr(experiment).endswith("unknown  1\n2        4") and "&lt;n&gt;" in experiment._repr_html_()
    report.write({"squares": experiment}, tmp_path / "page.html")
    assert "<n> by n." in Page((tmp_path / "page.html").read_text("utf-8")).text


def test_a_failed_report_leaves_the_old_page(tmp_path):
    (tmp_path / "page.html").write_text("old")
    for results in ({}, {"a": 3}):
        with pytest.raises(InputError):
            report.write(results, tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text() == "old"


def test_a_counts_report_needs_no_pytorch(tmp_path):
    (tmp_path / "f.cnf").write_text("p cnf 2 1\n1 2 0\n")
    words = ["count", "f.cnf", "--report", "r.html"]
    code = f"import sys, sumbound.cli; sumbound.cli.main({words}); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, capture_output=True)
    assert "ln Z is 1.098612" in (tmp_path / "r.html").read_text("utf-8")
