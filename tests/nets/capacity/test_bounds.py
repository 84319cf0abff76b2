"""Each step of the proven bound, the printed formulas, and the paper's errors."""

import itertools
import math
import random
from collections import Counter

import pytest
import torch
from networks import Function, Program, linear, mlp
from torch import nn

from sumbound import nets


def unit_masses(program, input_range):
    masses = {id(None): 1.0} | {id(unit): input_range for unit in program.inputs}
    for unit in itertools.chain(*program.units[1:]):
        masses[id(unit)] = sum(masses[id(source)] * abs(weight) for source, weight in unit.edges)
    return masses


def sampled_outputs(program, masses, x, paths, draw):
    """The network of the proof: walk the paths back one by one, and reweight each edge by its count."""
    counts = {}
    starts = draw.choices(program.outputs, [masses[id(unit)] for unit in program.outputs], k=paths)
    for unit in starts:
        while unit is not None and unit.edges:
            (edge,) = draw.choices(range(len(unit.edges)), [masses[id(s)] * abs(w) for s, w in unit.edges])
            counts.setdefault(id(unit), Counter())[edge] += 1
            unit = unit.edges[edge][0]
    values = {id(unit): column / masses[id(unit)] for unit, column in zip(program.inputs, x.T, strict=True)}
    values[id(None)] = torch.ones(len(x), dtype=x.dtype)
    zero = torch.zeros(len(x), dtype=x.dtype)
    for unit in itertools.chain(*program.units[1:]):
        if seen := counts.get(id(unit)):
            terms = [
                values.get(id(source), zero) * math.copysign(seen[edge] / seen.total(), weight)
                for edge, (source, weight) in enumerate(unit.edges)
            ]
            value = torch.stack(terms).amax(0) if unit.kind == "max" else sum(terms)
            values[id(unit)] = unit.function(value) / unit.edges[0][1] if unit.function else value
    shares = [sum(start is unit for start in starts) / paths for unit in program.outputs]
    return torch.stack(
        [values.get(id(u), zero) * share for u, share in zip(program.outputs, shares, strict=True)], 1
    )


@pytest.mark.parametrize("seed", range(10))
def test_sampled_paths_come_as_close_as_the_proof_says_on_any_graph(seed):
    program = Program(seed, steps=3)
    x = 2 * torch.randn(8, *program.shape, dtype=torch.float64).sign()
    cover = nets.measure(program, x, input_range=2).proven_cover
    masses, draw, paths = unit_masses(program, 2), random.Random(seed), 400
    assert math.exp(cover.ln_variation) == pytest.approx(sum(masses[id(unit)] for unit in program.outputs))
    target = program(x).detach() / math.exp(cover.ln_variation)
    errors = [
        (sampled_outputs(program, masses, x.flatten(1), paths, draw) - target).square().sum(1)
        for _ in range(5)
    ]
    assert torch.stack(errors).mean() <= cover.root_sum**2 / paths

    def signed_paths(unit):
        return (
            sum(signed_paths(s) * (1 + unit.learned) for s, _ in unit.edges)
            if unit and unit.kind != "input"
            else 1
        )

    assert cover.ln_signed_paths == pytest.approx(math.log(sum(map(signed_paths, program.outputs))), abs=2e-3)


def test_on_a_chain_the_proof_has_the_papers_complexity_and_the_safe_count():
    m = nets.measure(mlp(4, 5, 6, 3), torch.ones(2, 4), input_range=1)
    assert m.proven_cover.root_sum == pytest.approx(3 * m.complexity)
    assert m.proven_cover.ln_networks(10) == pytest.approx(10 * math.log(3 * 8 * 10 * 12), abs=0.02)
    needed = math.ceil(2 * (math.exp(m.ln_variation) * 3 * m.complexity / (0.1 * 0.5)) ** 2)
    assert m.proven_cover.ln_covering_number(0.1, 0.5) == pytest.approx(m.proven_cover.ln_networks(needed))


def noisy_threshold(n, seed):
    """The true error of the first coordinate's sign is 0.1."""
    generator = torch.Generator().manual_seed(seed)
    x = torch.randn(n, 2, generator=generator).sign()
    return x, (x[:, 0] > 0) ^ (torch.rand(n, generator=generator) < 0.1)


def test_the_proven_bound_can_say_something_and_never_misses():
    bounds = [
        nets.measure(linear([[1, 0]]), noisy_threshold(40_000, seed), confidence=0.5) for seed in range(5)
    ]
    for m in bounds:
        assert 0.1 < m.bounds["theorem_4_2_proven"].value < 0.7
        assert not m.bounds["theorem_4_2_proven"].vacuous


def test_the_proven_bound_is_the_documented_formula():
    n, failure, signed_paths = 40_000, 0.05, math.log(4) + 1e-3
    data = noisy_threshold(n, 0)
    found = nets.measure(linear([[1, 0]]), data, gamma=0.55, input_range=1).bounds["theorem_4_2_proven"]
    # gamma rounds down to 2^(-4/4); the root sum, 1 with an allowance for rounding, rounds up to 2^(1/4).
    link = math.sqrt(signed_paths * (2 * (2**0.25 / 0.5) ** 2 + 1) / n)
    rademacher = min(2 ** -(j + 1) + 3 * math.sqrt(2.5) * j * link for j in range(1, 9))
    deviation = 3 * math.sqrt(math.log(2 * 5 * 6 * 2 * 3 / failure) / (2 * n))
    assert found.gamma == pytest.approx(0.5)
    assert found.value == pytest.approx(found.loss + 2 * rademacher + deviation)
    unknown_range = nets.measure(linear([[1, 0]]), data, gamma=0.55).bounds["theorem_4_2_proven"]
    assert unknown_range.value > found.value


def test_a_memorised_sample_gets_a_vacuous_bound():
    labels = torch.randint(2, (200,), generator=torch.Generator().manual_seed(0))
    m = nets.measure(linear((2 * labels - 1)[None]), (torch.eye(200), labels))
    assert m.error == 0 and all(b.vacuous for b in m.bounds.values() if b.value is not None)


def test_the_best_gamma_is_no_worse_than_others():
    model, x = mlp(2, 3, 2), noisy_threshold(300, 0)[0] * torch.rand(300, 1)
    data = x, model(x).argmax(1)
    best = nets.measure(model, data)
    for share in (0.01, 0.1, 0.4):
        other = nets.measure(model, data, gamma=share * best.margins.max().item())
        assert all(b.value is None or b.value <= other.bounds[key].value for key, b in best.bounds.items())


def test_published_bounds_and_rivals_are_the_printed_formulas():
    model, x = mlp(2, 3, 2).double(), 3 * noisy_threshold(100, 0)[0]
    m = nets.measure(model, (x, model(x.double()).argmax(1)), gamma=0.3, norms=True)
    loss, size, width = m.margin_loss(0.3), math.ceil(math.exp(m.ln_variation)), math.ceil(m.complexity)
    scale = 64  # The least power of 2 that is at least sqrt(n) / gamma.
    failure = 0.05 / (scale * size * (size + 1) * width * (width + 1))
    gap = 48 * scale * size * width * 2 * math.sqrt(2 + math.log(2 * math.e)) * math.log(100) / 100
    expected = loss + 0.08 + gap + 3 * math.sqrt(math.log(2 / failure) / 200)
    assert m.bounds["theorem_4_2_published"].value == pytest.approx(expected)

    weights = [layer.weight.detach() for layer in model[::2]]
    radius, root = 3 * math.sqrt(2), math.sqrt(2 + math.log(2))
    spectral = [torch.linalg.matrix_norm(w, 2) for w in weights]
    ratios = sum((w.norm(dim=1).sum() / s) ** (2 / 3) for w, s in zip(weights, spectral, strict=True))
    capacities = {
        "theorem_4_2_order": math.exp(m.ln_variation) * m.complexity * 2 * root,
        "bartlett": radius * ratios**1.5 * math.prod(spectral),
        "golowich_frobenius": radius * root * math.prod(w.norm() for w in weights),
        "golowich_rows": radius * root * math.prod(w.abs().sum(1).max() for w in weights),
        "neyshabur": 3 * math.exp(m.ln_path_norm_1) * 4,
    }
    for key, capacity in capacities.items():
        assert m.bounds[key].value == pytest.approx(loss + float(capacity) / 3), key


def test_lemma_4_3_is_false():
    m = nets.measure(nn.Sequential(linear([[1]] * 4), nn.ReLU(), linear([[1] * 4])), torch.ones(1, 1), q=2)
    assert math.exp(m.ln_variation) == pytest.approx(4)
    assert math.exp(m.figures["phi_2"].ln_value) == pytest.approx(2)


def test_equation_24_needs_the_transpose_of_equation_6():
    weight = torch.ones(4, 1)
    m = nets.measure(linear(weight), torch.ones(1, 1), q=2, norms=True)
    as_printed = weight.norm(dim=0).sum()
    assert (
        as_printed < math.exp(m.ln_variation) == pytest.approx(math.exp(m.figures["product_rows"].ln_value))
    )


def test_theorem_4_1_counts_distinct_units_as_one():
    # Three paths through two hidden units that read different inputs. The proof allows one
    # network for the partition {2, 1}, but its two orders are different functions.
    hidden, x = nn.Sequential(linear(torch.eye(2)), nn.ReLU()), torch.tensor([[1.0, 0]])
    outputs = {nn.Sequential(hidden, linear([counts]))(x).item() for counts in ([2, 1], [1, 2])}
    assert len(outputs) == 2


def test_lemma_a_7_drops_a_factor_of_one_and_a_half():
    m = nets.measure(mlp(2, 3, 2), torch.ones(1, 2))
    size = math.exp(m.ln_variation) * m.complexity * 2 * math.sqrt(2 + math.log(2 * math.e))
    # Dudley's integral gives 2 x 12 times the root of the entropy at epsilon = 1.
    assert 24 * math.sqrt(m.published_cover.ln_covering_number(1, 1)) == pytest.approx(72 * size)


def test_the_class_of_theorem_4_2_depends_on_the_sample_and_the_proven_one_does_not():
    samples = [torch.tensor([[1.0, 0]]), torch.tensor([[1.0, 1]])]
    first, second = (nets.measure(linear([[1, 100]]), x, input_range=1) for x in samples)
    assert second.ln_variation - first.ln_variation == pytest.approx(math.log(101))
    assert first.proven_cover == second.proven_cover


def test_corollary_a_3_1_projection_can_raise_the_norm():
    first, span = torch.eye(3)[:2], torch.tensor([[2.0, 1], [1, -2], [1, 1]])
    projected = first @ span @ torch.linalg.pinv(span)
    norms = [
        nets.product_norms(nn.Sequential(linear(w), linear([[1, 1]])), (3,), 2) for w in (first, projected)
    ]
    assert norms[1].ln_induced > norms[0].ln_induced + 0.01


def test_section_6_subnetworks_mix_by_their_mass():
    graph = nets.record(Function(lambda m, x: x + m.branch(x), branch=linear([[9]])), (1,))
    assert nets.flows(graph).marginals["branch"].item() == pytest.approx(0.9)
