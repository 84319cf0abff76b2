import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from sumbound.cli import main
from sumbound.experiments import paths

WORDS = ["reproduce", "paths", "--mnist", "easy.npz", "--cifar10", "hard.npz"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(paths, "HIDDEN", (60, 40))
    monkeypatch.setattr(paths, "BATCH", 8)
    rng, y = np.random.default_rng(0), np.arange(100) % 10
    for name, shape, noise in (("easy", (6, 6), 10), ("hard", (4, 4, 3), 150)):
        x = rng.integers(100, size=(10, *shape))[y] + rng.integers(noise, size=(100, *shape))
        np.savez(name, x_train=x.astype(np.uint8), y_train=y)
    np.savez("unlabelled", x=x)
    np.savez("many", x=x, y=y + 1)


def test_networks_that_generalize_need_fewer_paths_and_have_larger_margins(capsys):
    assert main([*WORDS, "--trials", "3", "--json", "--report", "r.html"]) == 0
    easy, _, random = rows = json.loads(capsys.readouterr().out)["rows"]
    assert [row["original"] for row in rows] == [row["M = 1e8"] for row in rows] == [1, 1, 1]
    assert easy["M = 1e3"] > random["M = 1e3"] and easy["median margin / V"] > random["median margin / V"]
    page = Path("r.html").read_text("utf-8")
    assert "sampled paths M" in page and "density" in page


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--mnist absent.npz", "absent.npz: no such file"),
        ("--cifar10 unlabelled.npz", "unlabelled.npz: has no labels"),
        ("--cifar10 many.npz", "many.npz: has labels outside"),
        ("--examples 0", "at least 1"),
        ("--device meta", "device"),
    ],
)
def test_bad_input_gets_one_line(words, cause, capsys):
    assert main([*WORDS, *words.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_the_two_halves_agree_on_a_path_sum(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "path_sum.py"), run_name="__main__")
    (_, norm), (_, counted), *intervals = map(str.split, capsys.readouterr().out.splitlines())
    assert norm == counted and len(intervals) == 2
    assert all(float(lower) < float(norm) < float(upper) for _, lower, _, upper in intervals)
