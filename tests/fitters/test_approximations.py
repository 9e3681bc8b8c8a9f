"""ADVI, Pathfinder and Laplace on real Stan."""

import json

import cmdstanpy
import numpy as np
import pytest

from sbccli.fitters.approximations import pathfinder_inits
from sbccli.fitters.base import WHOLE
from tests.support import NORMAL, ROOT

METHODS = ROOT / "experiments" / "eight_schools_methods.yaml"


def first_fit(project, **options):
    (job,) = project.plan(NORMAL, f"fit={json.dumps(options)}").jobs
    request = job.request(job.source.draw(1), 1)
    return job, request, job.fitter.fit(request)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("meanfield", {}),
        ("meanfield", {"iter": 2000, "grad_samples": 3, "inits": 0.5}),
        ("fullrank", {"adapt_iter": 20, "tol_rel_obj": 0.005, "eval_elbo": 50, "elbo_samples": 200}),
        ("pathfinder", {}),
        ("pathfinder", {"num_paths": 1, "history_size": 2, "inits": {"mu": 0.5}}),
        ("pathfinder", {"num_paths": 2, "num_single_draws": 50, "psis_resample": False, "num_elbo_draws": 10}),
        ("laplace", {}),
        ("laplace", {"jacobian": False, "opt_args": {"algorithm": "bfgs", "tol_rel_grad": 100.0}}),
        ("laplace", {"opt_args": {"algorithm": "Newton"}}),
    ],
)
def test_draws_equal_cmdstanpys(project, method, options):
    job, request, ours = first_fit(project, method=method, **options)
    model = cmdstanpy.CmdStanModel(exe_file=job.fitter.program.engine.executable)
    common = {"data": request.data, "seed": request.seed, "sig_figs": 17, "draws": 100, **options}
    if method == "pathfinder":
        theirs = model.pathfinder(**common).stan_variable("sigma")
    elif method == "laplace":
        theirs = model.laplace_sample(**common).stan_variable("sigma")
    else:
        theirs = model.variational(algorithm=method, require_converged=False, **common).stan_variable("sigma")
    assert len(theirs) == 100 and ours.posteriors[WHOLE]["sigma"].tolist() == theirs.tolist()
    assert ours.diagnostics.converged or method != "laplace"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "meanfield", "iter": 100}, "ADVI reached its last iteration"),
        ({"method": "pathfinder", "max_lbfgs_iters": 2}, "4 path(s) did not converge"),
        ({"method": "laplace", "opt_args": {"iter": 2}}, "reached its last iteration"),
        ({"method": "laplace", "opt_args": {"iter": 2, "algorithm": "newton"}}, "reached its last iteration"),
    ],
)
def test_a_fit_that_does_not_converge_is_kept_and_flagged(project, options, message):
    _, _, fit = first_fit(project, **options)
    assert (fit.diagnostics.status, fit.diagnostics.converged) == ("short", False)
    assert message in fit.diagnostics.message and len(fit.posteriors[WHOLE]["mu"]) == 100


def test_non_convergence_reaches_the_report(project):
    settings = NORMAL + "fit: {method: meanfield, iter: 100, eta: 0.1, adapt_engaged: false}"
    run = project.run(settings)
    assert "30 of 30 fits did not converge" in run.text and run.json["arms"][0]["unconverged"] == 30
    assert not run.table("fits").converged.any() and set(run.summary.n) == {30}
    strict = project.run(settings, "fit.require_converged=true", out="strict")
    assert strict.code == 3 and strict.json["fits"]["failed"] == 30


def test_pathfinders_repeats_are_counted(project):
    _, _, fit = first_fit(project, method="pathfinder", num_paths=2, num_single_draws=50)
    assert fit.diagnostics.distinct_draws == len(set(fit.posteriors[WHOLE]["mu"])) < 80
    assert fit.diagnostics.ess < fit.diagnostics.distinct_draws


def test_pathfinder_without_resampling_gives_draws_of_all_its_paths(project):
    _, _, fit = first_fit(project, method="pathfinder", psis_resample=False)
    assert len(set(fit.posteriors[WHOLE]["mu"])) == 100


def test_chains_start_from_pathfinder(project):
    frozen = {"chains": 4, "iter_warmup": 0, "iter_sampling": 25, "adapt_engaged": False, "max_treedepth": 1}
    job, request, fit = first_fit(project, inits="pathfinder", step_size=1e-9, **frozen)
    with job.fitter.session(request) as session:
        starts = [float(start["mu"]) for start in pathfinder_inits(session, 4)]
    assert len(set(starts)) == 4
    assert fit.posteriors[WHOLE]["mu"] == pytest.approx(np.repeat(starts, 25), abs=1e-6)


@pytest.mark.slow
def test_all_five_methods_fit_the_same_datasets(project):
    methods = ["nuts", "meanfield", "fullrank", "pathfinder", "laplace"]
    arms = {method: {"method": method} for method in methods} | {"started": {"inits": "pathfinder"}}
    run = project.run(NORMAL + f"arms: {json.dumps(arms)}\nbaseline: nuts", plots=True)
    assert run.code in (0, 1) and "could not be drawn" not in run.text
    mu = run.table("pit").query("quantity == 'mu'").pivot(index="sim", columns="arm").dropna(subset=[("mean", "nuts")])
    assert (mu["truth"].nunique(axis=1) == 1).all()
    assert all(mu["mean"][arm].corr(mu["mean"]["nuts"]) > 0.95 for arm in arms)
    table = run.table("arms").set_index("arm")
    assert list(table.index) == list(arms) and (table.seconds > 0).all() and (table.ok + table.short >= 28).all()
    assert (run.folder / "plots" / "compare.png").exists()


@pytest.mark.slow
def test_mean_field_advi_fails_centred_eight_schools(project):
    run = project.run(METHODS, "arms.centred=null", "alpha=0.001", n_sims=200)
    summary = run.table("summary").set_index(["arm", "quantity"])
    assert run.code == 1 and set(summary.status["noncentred"]) == {"pass"}
    assert summary.diagnosis["advi", "mu"].startswith("too narrow, by about")
    assert summary.diagnosis["advi", "tau"].startswith("sits too high")
    assert (run.table("compare").query("arm == 'advi' and quantity in ['mu', 'tau']").lower > 0).all()


def test_an_approximation_keeps_the_timeout(project):
    run = project.run(NORMAL + "fit: {method: meanfield, timeout: 0.5, iter: 1e9, tol_rel_obj: 1e-300}", n_sims=2)
    assert run.code == 3 and run.json["fits"]["timeout"] == 2 and not project.processes()
