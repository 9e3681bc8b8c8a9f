"""One protocol on two engines. CmdStan is the independent value."""

import time
from dataclasses import replace

import numpy as np
import pytest

from sbccli.api.templates import describe_file
from sbccli.experiment.spec import FitSpec
from sbccli.fitters.base import WHOLE, Request
from sbccli.fitters.nuts import Nuts
from sbccli.stan.cmdstan.engine import on_cmdstan
from sbccli.stan.code import Code, tokenise
from sbccli.stan.confirmation import Comparable, disagreement
from sbccli.stan.failures import StanError, TimeLimitError
from sbccli.stan.stanli.engine import on_stanli
from sbccli.values import as_value
from tests.support import MODELS

MODEL = MODELS / "constrained.stan"
DATA = {"K": 2, "counts": [1, 2], "X": [[1, 2, 3], [4, 5, 6]], "floor_of_root": 0}


def line_of(text):
    return next(number for number, line in enumerate(MODEL.read_text().splitlines(), 1) if text in line)


def data_with(**changes):
    return {name: as_value(value) for name, value in (DATA | changes).items() if value is not None}


def session_of(program, seconds=60, **changes):
    return program.session(data_with(**changes), 1, time.monotonic() + seconds)


@pytest.fixture(scope="module")
def programs(toolchain):
    described = describe_file(MODEL)
    return {"stanli": on_stanli(described), "cmdstan": on_cmdstan(described, toolchain, print)}


@pytest.fixture(params=["stanli", "cmdstan"])
def program(request, programs):
    return programs[request.param]


@pytest.fixture(scope="module")
def point(programs):
    with session_of(programs["cmdstan"]) as session:
        return session.generate()[0]


def test_both_give_the_same_density_gradient_and_quantities(programs, point):
    with session_of(programs["stanli"]) as ours, session_of(programs["cmdstan"]) as theirs:
        # stanli keeps a constant that CmdStan drops.
        constant = ours.log_density(point) - theirs.log_density(point)
        difference = ours.log_density_and_gradient(point) - theirs.log_density_and_gradient(point)
        assert difference[0] == pytest.approx(constant) and np.abs(difference[1:]).max() < 1e-9
        draws = {name: np.stack([value, value]) for name, value in point.items()}
        draws["scale"] = point["scale"] + np.array([0.5, 1])
        assert ours.log_densities(draws) - constant == pytest.approx(theirs.log_densities(draws), rel=1e-10)
        generated = ours.generate(point)[0]
    assert generated.keys() == point.keys()
    for name in point.keys() - {"noise", "rare", "risky"}:
        assert generated[name] == pytest.approx(point[name])


def test_one_seed_gives_one_chain_with_the_same_positions_and_gradients(programs):
    options, chains = {"iter_warmup": 0, "iter_sampling": 1, "adapt_engaged": False, "step_size": 0.05}, []
    for program in programs.values():
        with session_of(program) as session:
            chains += session.sample(options, {1: 2}, with_gradients=True)
    ours, theirs = chains
    columns = ours.draws.columns_of(programs["stanli"].interface.outputs)
    assert len(columns) > 30 and ours.draws.table[:, columns] == pytest.approx(theirs.draws.table[:, columns])
    # Only the direction of a unit vector is reported, so stanli's position for it has length 1.
    same = np.isclose(ours.positions, theirs.positions)[0]
    assert (~same).sum() == 2 and ours.gradients[0, same] == pytest.approx(theirs.gradients[0, same])


def test_the_confirmation_accepts_the_same_program(programs, point):
    assert disagreement(Comparable(programs["stanli"], data_with(), [point]), programs["cmdstan"]) == ""


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("lognormal(0, 0.3)", "lognormal(0, 0.301)", "the gradient"),
        ("0 * checked_root(floor_of_root + scale)", "scale > 100 ? 1 : 0", "the log density"),
        ("X[K, 1] + L", "X[1, K] + L", "the value of `corner`"),
        ("X[K, 1] + L", "X[K, 1] + (scale > 100) + L", "the value of `corner`"),
        ("normal_rng(total, 1)", "normal_rng(total, 1.01)", "the value of `noise`"),
        ("effects[1, 1] + 50", "100 - scale", "an error that only stanli gives"),
        ("floor_of_root + scale", "100 - scale", "an error that only stanli gives"),
    ],
)
def test_the_confirmation_finds_a_small_or_distant_difference(programs, point, old, new, found):
    reference = programs["cmdstan"]
    altered = replace(reference, code=Code(tuple(tokenise(reference.code.text.replace(old, new), "m.stan"))))
    case = Comparable(on_stanli(altered), data_with(), [point, point | {"scale": np.array(200.0)}])
    assert disagreement(case, reference).startswith(found)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": np.ones((3, 2))}, r"name=X;.*declared=\(2,3\); dims found=\(3,2\)"),
        ({"X": np.ones(6)}, r"name=X;.*declared=\(2,3\); dims found=\(6\)"),
        ({"floor_of_root": [0.5]}, r"name=floor_of_root;.*declared=\(\); dims found=\(1\)"),
        ({"counts": [1, 1, 1]}, r"name=counts;.*declared=\(2\); dims found=\(3\)"),
        ({"X": None}, "name=X"),
        ({"K": 2.5}, "non-int values.*name=K"),
        ({"counts": [4, -1]}, rf"counts.* is -1, but must be greater.*'constrained.stan', line {line_of('counts;')}\)"),
    ],
)
def test_data_must_match_their_declarations(program, changes, message):
    with pytest.raises(StanError, match=message) as caught, session_of(program, **changes) as session:
        session.generate()
    assert caught.value.in_data


def test_parameters_must_match_their_declarations(program, point):
    with session_of(program) as session:
        with pytest.raises(StanError, match=r"name=effects;.*declared=\(2,3\); dims found=\(3,2\)"):
            session.generate(point | {"effects": point["effects"].T})
        with pytest.raises(StanError, match="lb_free"):
            session.log_density(point | {"scale": np.array(-1.0)})


def test_errors_name_the_users_line(program, point):
    with session_of(program, floor_of_root=-1e9) as session:
        place = rf"no root of a negative number.*'constrained.stan', line {line_of('0 * checked_root')}\)"
        with pytest.raises(StanError, match=f"Initialization failed: {place}"):
            session.sample({"iter_warmup": 10, "iter_sampling": 1}, {1: 2})
        with pytest.raises(StanError, match=place):
            session.log_density(point)
    with session_of(program) as session:
        with pytest.raises(StanError, match=rf"line {line_of('effects[group] ~')}\)"):
            session.log_density(point | {"effects": np.full((2, 3), np.nan)})
        values, problem = session.generate(point | {"effects": np.full((2, 3), -60.0)})
    assert "normal_rng" in problem and f"line {line_of('real risky')})" in problem
    assert np.isnan(values["risky"]) and values["scale"] == pytest.approx(point["scale"])
    assert values["total"] == pytest.approx(6 * point["scale"] - 60)


def test_sampling_stops_at_its_deadline(program):
    with pytest.raises(TimeLimitError), session_of(program, seconds=0.3) as session:
        session.sample({"iter_warmup": 10**9, "iter_sampling": 1}, {1: 2})


def test_the_automatic_effort_finds_the_known_posterior(program):
    request = Request(data_with(), 1, frozenset(["scale", "shares", "Sigma", "noise", "total"]))
    fit = Nuts(program, FitSpec(draws=200)).fit(request)
    draws = fit.posteriors[WHOLE]
    assert fit.diagnostics.status == "ok"
    assert draws["shares"].mean(axis=0) == pytest.approx([2 / 9, 3 / 9, 4 / 9], abs=0.05)
    assert draws["Sigma"].mean(axis=0) == pytest.approx(5 * np.eye(2), abs=1)
    assert np.std(draws["noise"] - draws["total"]) == pytest.approx(1, abs=0.2)
