import gzip
import math

import numpy as np
import pytest
from reference import ln_z_of_graph, random_graph

from sumbound import InputError, LimitError, UnsupportedError

NETWORK = "BAYES 2 2 3 2 1 0 2 0 1 2 .25 .75 6 .1 .2 .7 .5 .3 .2"


def z_of(graph):
    return math.exp(ln_z_of_graph(graph))


@pytest.mark.parametrize(
    ("text", "z"),
    [
        (NETWORK, 1),
        ("BAYES 1 2 1 1 0 2 3 4", 7),
        ("markov\t3 / 2 5 1 / 1 / 2 2 0 /  / 2 / 3 / 4 # a comment", 35),
        ("MARKOV 2 2 3 2 2 1 0 1 0 6 1 2 3 4 5 6 2 1 0", 9),
        ("MARKOV 1 2 2 1 0 1 0 2 1 2 2 3 4", 11),
        ("MARKOV 1 2 1 2 0 0 4 1 2 3 4", 5),
        ("MARKOV 1 3 1 0 1 2.5", 7.5),
        ("MARKOV 1 2 2 1 0 1 0 2 1e-400 0 2 3e400 1", 3),
        ("MARKOV 0 0", 1),
    ],
)
def test_models(read, text, z):
    assert z_of(read(text)) == pytest.approx(z, rel=1e-12)


@pytest.mark.parametrize(
    ("text", "line", "cause", "kind"),
    [
        ("MARKOV / 2 / 2 0 / 0", 3, "domain size must be at least 1", InputError),
        ("MARKOV / 1 / 2 / 1 / 1 1 / 2 / 1 1", 5, "at most 0", InputError),
        ("MARKOV / 1 / 2 / 1 / 1 0 / 3 / 1 1 1", 6, "its scope needs 2", InputError),
        ("MARKOV / 1 / 2 / 1 / 1 0 / 2 / 1", 7, "ends before the end of table 0", InputError),
        ("MARKOV / 1 / 2 / 1 / 1 0 / 2 / 1 1 / 1", 8, "more numbers follow", InputError),
        ("MARKOV / 1 / 2 / 1 / 1 0 / 2 / 1 nan", 7, "finite number", InputError),
        ("MARKOV / 1 / 2 / 1 / 1 0 / 2 / 1 -1", 7, "negative", UnsupportedError),
        ("MARKOV / 4000000000 / 2", 3, "ends before", InputError),
        ("MARKOV / 1 / 2 / 4000000000 / 1 0", 5, "ends before", InputError),
        (f"MARKOV / 1 / {2**50} / 0", 3, "limit", LimitError),
        (f"MARKOV 60 {'2 ' * 60} 1 / 60 {' '.join(map(str, range(60)))} / {2**60} 1", 2, "limit", LimitError),
    ],
)
def test_errors(refused, text, line, cause, kind):
    refused(text, line, cause, kind=kind)


@pytest.mark.parametrize(
    ("evidence", "z", "observed"),
    [
        ("1 1 2", 0.325, 1),
        ("1\r\n1 1 2\r\n", 0.325, 1),
        ("2\n0 1\n1 2\n", 0.15, 2),
        ("1\n2 0 1 1 2", 0.15, 2),
        ("0", 1, 0),
        ("1\n0\n", 1, 0),
    ],
)
def test_evidence_beside_the_model_is_applied_and_named(read, tmp_path, evidence, z, observed):
    (tmp_path / "m.uai.evid").write_text(evidence)
    graph = read(NETWORK, "m.uai")
    assert z_of(graph) == pytest.approx(z)
    assert graph.evidence == f"m.uai.evid ({observed} observed)"
    assert read(NETWORK, "m.uai", evidence=False).evidence is None


def test_other_ways_to_give_evidence(read, tmp_path):
    (tmp_path / "m.uai.evid.gz").write_bytes(gzip.compress(b"1 1 2"))
    assert z_of(read(gzip.compress(NETWORK.encode()), "m.uai.gz")) == pytest.approx(0.325)
    (tmp_path / "other").write_text("1 0 1")
    assert z_of(read(NETWORK, "m.uai", evidence=tmp_path / "other")) == pytest.approx(0.75)
    assert z_of(read(NETWORK, "m.uai", evidence={0: 0})) == pytest.approx(0.25)
    assert z_of(read("MARKOV 1 2 1 1 0 2 1 0", evidence=tmp_path / "other")) == 0
    (tmp_path / "m.evid").write_text("1 1 1")
    with pytest.raises(InputError, match="differ"):
        read(NETWORK, "m.uai")


def test_one_of_several_samples_must_be_chosen(read, tmp_path):
    # These five numbers would also pass for one record of two pairs.
    (tmp_path / "m.uai.evid").write_text("2\n0\n1 1 2\n")
    with pytest.raises(InputError, match="2 samples"):
        read(NETWORK, "m.uai")
    assert [z_of(read(NETWORK, "m.uai", sample=sample)) for sample in (1, 2)] == pytest.approx([1, 0.325])
    with pytest.raises(InputError, match="no sample 3"):
        read(NETWORK, "m.uai", sample=3)


@pytest.mark.parametrize(
    ("evidence", "cause"),
    [
        ("1\n0 2", "line 2: variable 0 has no state 2"),
        ("1\n2 0", "line 2: .* at most 1"),
        ("2\n0 0\n0 1", "line 3: .* two different states"),
        ("3\n0 0", "line 1: expected 3 pairs"),
    ],
)
def test_bad_evidence(read, tmp_path, evidence, cause):
    (tmp_path / "m.uai.evid").write_text(evidence)
    with pytest.raises(InputError, match=f"m.uai.evid: {cause}"):
        read(NETWORK, "m.uai")


def test_evidence_is_never_ignored(refused):
    refused("p cnf 1 0", None, "UAI models only", evidence={0: 1})
    refused(NETWORK, None, "no evidence file", evidence=True)


def test_written_models_come_back(read):
    for seed in range(30):
        graph = random_graph(np.random.default_rng(seed), 5)
        tokens = [len(graph.sizes), *graph.sizes, graph.factor_count]
        tokens += [token for scope, _ in graph.ln_factors() for token in (len(scope), *scope)]
        tokens += [token for _, table in graph.ln_factors() for token in (table.size, *np.exp(table).flat)]
        again = read("MARKOV " + " ".join(map(str, tokens)))
        assert ln_z_of_graph(again) == pytest.approx(ln_z_of_graph(graph), abs=1e-9)
