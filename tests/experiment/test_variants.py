"""Arms and grids, as far as the loader."""

import pytest

from sbccli.errors import InputError
from tests.experiment.test_loading import BASE


@pytest.fixture
def arms(load):
    def of(text, *settings):
        (scenario,) = load(BASE + text, *settings).scenarios
        return {arm.name: arm for arm in scenario.arms}

    return of


@pytest.fixture
def scenarios(load):
    return lambda text, *settings: {scenario.name: scenario for scenario in load(BASE + text, *settings).scenarios}


def test_an_arm_inherits_all_unless_it_changes_the_method(arms, project):
    project.write("f.py", "")
    found = arms("""
fit: {draws: 50, timeout: 9, adapt_delta: 0.9, inits: 1}
arms:
  plain:
  deeper: {max_treedepth: 12, adapt_delta: null}
  nested: {fit: {method: nuts, draws: 60}}
  advi: {method: meanfield, iter: 500}
  own: {python: "f.py:fit"}
""")
    fits = {name: (arm.fit.method, arm.fit.draws, arm.fit.inits, arm.fit.options) for name, arm in found.items()}
    assert fits == {
        "plain": ("nuts", 50, 1, {"adapt_delta": 0.9}),
        "deeper": ("nuts", 50, 1, {"max_treedepth": 12}),
        "nested": ("nuts", 60, 1, {"adapt_delta": 0.9}),
        "advi": ("meanfield", 50, 2, {"iter": 500}),
        "own": ("python", 50, 2, {}),
    }
    assert {arm.fit.timeout for arm in found.values()} == {9}


def test_a_stan_arm_beside_a_python_default(arms, project):
    project.write("f.py", "")
    found = arms('fit: {python: "f.py:fit"}\narms: {own: {}, stan: {method: nuts}}')
    assert [arm.fit.method for arm in found.values()] == ["python", "nuts"]


def test_an_arms_data_are_its_own(arms):
    found = arms("data: {a: 1, b: 2}\narms: {first: {data: {a: 5, b: null}}, second: {}}")
    assert {name: arm.data.values for name, arm in found.items()} == {"first": {"a": 5}, "second": {"a": 1, "b": 2}}
    assert [set(arm.own_data) for arm in found.values()] == [{"a", "b"}, set()]


def test_axes_are_crossed_in_order(scenarios):
    found = scenarios("""
data: {N: 1, s: 1}
grid:
  N: [5, 10]
  prior:
    usual:
    wide: {data: {s: 2.5}, simulator: {prior: {mu: "normal(0, s)"}}, fit: {draws: 20}}
""")
    assert {name: (s.data.values["N"], s.data.values["s"], s.arms[0].fit.draws) for name, s in found.items()} == {
        "N=5/prior=usual": (5, 1, 100),
        "N=5/prior=wide": (5, 2.5, 20),
        "N=10/prior=usual": (10, 1, 100),
        "N=10/prior=wide": (10, 2.5, 20),
    }
    assert [list(scenario.simulator.prior[0].names) for scenario in found.values()] == [[], ["s"], [], ["s"]]


def test_two_axes_of_equal_values_stay_apart(scenarios):
    found = scenarios("grid: {a: [1, 2], b: [1, 2]}")
    assert [(s.data.values["a"], s.data.values["b"]) for s in found.values()] == [(1, 1), (1, 2), (2, 1), (2, 2)]


def test_arrays_as_values(scenarios):
    assert list(scenarios("grid: {x: [[1, 2], [0.5]]}")) == ["x=[1,2]", "x=[0.5]"]
    assert list(scenarios(f"grid: {{x: [{list(range(30))}, [1]]}}")) == ["x=#1", "x=#2"]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [("a=1", ["a=1/b=x", "a=1/b=y"]), ("b=y/a=10", ["a=10/b=y"]), ("a=1*/b=x", ["a=1/b=x", "a=10/b=x"])],
)
def test_choosing_scenarios(scenarios, pattern, names):
    assert list(scenarios("grid: {a: [1, 10], b: {x: {}, y: {}}}", f"scenarios={pattern}")) == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("arms:\n  a:\n    adapt_detla: 0.9", "e.yaml:9: arms.a.adapt_detla: there is no such key\nFix: did you mean"),
        ("arms:\n  a:\n    draws: many", "e.yaml:9: arms.a.draws: this must be a valid integer"),
        ("arms:\n  a: {model: n.stan}", "e.yaml:8: arms.a.model: there is no file n.stan"),
        ("arms: {a: {simulator: {}}}", "arms fit the same datasets"),
        ("arms: {a: {method: advi}}", "did you mean `meanfield`"),
        ("arms: {a: {method: laplace, adapt_delta: 0.9}}", "`method: laplace` has no such option"),
        ("arms: {a: {method: laplace, tol_obj: 0.1}}", "put it under `opt_args`"),
        ("arms: {a: {method: laplace, opt_args: {algorithm: Newton, tol_obj: 1}}}", "opt_args.tol_obj: `algorithm"),
        ("fit: {method: pathfinder, num_paths: 2, num_single_draws: 10}", "2 path(s) of 10 cannot supply 100"),
        ("fit: {python: m.stan}", "write `file.py:function`"),
        ("fit: {python: 'm.stan:f', chains: 2}", "a Python fitter has no such option"),
        ("fit: {python: 'm.stan:f'}\narms: {a: {model: m.stan}}", "give it a `method` too"),
        ("arms: [a, b]", "expected `key: value` lines"),
        ("grid: {N: 5}", "this is not an axis"),
        ("grid: {N: [1, 1]}", "is there twice"),
        ("grid: {model: [a.stan, b.stan]}", "label each choice"),
        ("grid: {size: {small: 5}}", "a label must hold"),
        ("grid: {size: {small: {N: 5}}}", "did you mean `data: {N: ...}`"),
        ("grid:\n  p:\n    a:\n      simulator:\n        prior:\n          mu: norml(0, 1)", "e.yaml:12: grid.p.a.sim"),
        (f"grid: {{a: {list(range(40))}, b: {list(range(40))}}}", "1,600 scenarios, and the limit is 1,000"),
        ("grid: {N: [1, 2]}\nscenarios: N=3", "`N=3` matches no scenario"),
    ],
)
def test_mistakes_are_named_where_they_are_written(scenarios, text, message):
    with pytest.raises(InputError) as error:
        scenarios(text)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("grid: {N: [1, 2]}", "data.N=3"),
        ("arms: {a: {draws: 10}, b: {draws: 20}}", "fit.draws=30"),
        ("arms: {a: {method: laplace}}", "fit.adapt_delta=0.9"),
    ],
)
def test_a_setting_that_is_overridden_everywhere_is_refused(scenarios, text, setting):
    with pytest.raises(InputError, match="every arm or scenario overrides this"):
        scenarios(text, setting)
    scenarios("arms: {a: {draws: 10}, b: {}}", setting)
