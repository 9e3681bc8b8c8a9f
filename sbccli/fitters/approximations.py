"""ADVI, Pathfinder and Laplace, each run with the arguments that cmdstanpy would give the executable.

A fit that did not converge is ranked all the same, and flagged: dropping it would flatter the method.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sbccli.experiment.fit_settings import PATHFINDER_DRAWS, PATHFINDER_PATHS
from sbccli.experiment.spec import FitSpec
from sbccli.fitters.base import Diagnostics, Status
from sbccli.stan.output import Output, first_draw
from sbccli.stan.program import Session, StanError
from sbccli.values import Values

LBFGS_OPTIONS = ("init_alpha", "tol_obj", "tol_rel_obj", "tol_grad", "tol_rel_grad", "tol_param", "history_size")
STAN_LBFGS_ITERATIONS = 1000
# Far from the ids of chains, so that they share no random stream with the search for their starts.
FIRST_PATH_OF_INITS = 1_000_001
CANDIDATE_INITS = 100
# So seldom that Pathfinder prints only how each path ended.
PATHFINDER_REFRESH = 10**9
# Common at a kink of the density. Stan calls it an error, but writes the best point that it has found.
LINE_SEARCH_FAILED = "Line search failed"

Result = tuple[Output, Diagnostics]
"""Exactly the draws to rank."""


def _arguments(options: Mapping[str, Any], *names: str) -> list[str]:
    given = {name: options[name] for name in names if name in options}
    return [f"{name}={int(value) if isinstance(value, bool) else value!r}" for name, value in given.items()]


def _convergence(problem: str, options: Mapping[str, Any]) -> Diagnostics:
    if problem and options.get("require_converged"):
        raise StanError(problem)
    return Diagnostics(Status.SHORT if problem else Status.OK, problem, converged=not problem)


def advi(session: Session, spec: FitSpec, inits: float | Values) -> Result:
    options = spec.options
    method = ["method=variational", f"algorithm={spec.method}"]
    method += _arguments(options, "iter", "grad_samples", "elbo_samples", "eta")
    method += ["adapt", f"engaged={int(options.get('adapt_engaged', True))}"]
    method += [f"iter={options['adapt_iter']}"] if "adapt_iter" in options else []
    method += [*_arguments(options, "tol_rel_obj", "eval_elbo"), f"output_samples={spec.draws}"]
    output, console = session.run(method, rows=spec.draws + 1, init=inits)
    problem = ""
    if "The algorithm may not have converged" in console:
        problem = "ADVI reached its last iteration before it converged"
    elif "The ELBO at a previous iteration is larger" in console:
        problem = "ADVI stopped at an ELBO well below its best"
    # The first row is the mean, not a draw.
    return Output(output.header, output.rows[1:]), _convergence(problem, options)


def laplace(session: Session, spec: FitSpec, inits: float | Values) -> Result:
    search, jacobian = spec.options.get("opt_args", {}), f"jacobian={int(spec.options.get('jacobian', True))}"
    method = ["method=optimize", f"algorithm={search.get('algorithm', 'lbfgs')}"]
    method += [*_arguments(search, *LBFGS_OPTIONS, "iter"), jacobian]
    _, console = session.run(method, rows=1, init=inits, despite=LINE_SEARCH_FAILED)
    problem = ""
    if LINE_SEARCH_FAILED in console:
        problem = "the search for the mode ended in a failed line search"
    elif "Maximum number of iterations hit" in console or _last_newton_step(console) > 1e-8:
        problem = "the search for the mode reached its last iteration"
    diagnostics = _convergence(problem, search)
    method = ["method=laplace", f"mode={session.keep_output('mode.csv')}", f"draws={spec.draws}", jacobian]
    return session.run([*method, "calculate_lp=0"], rows=spec.draws)[0], diagnostics


def _last_newton_step(console: str) -> float:
    """Newton's method stops when it gains less than 1e-8, and does not say so."""
    return abs(float([0, *re.findall(r"Improved by (\S+)\.\s", console)][-1]))


def pathfinder(session: Session, spec: FitSpec, inits: float | Values, first_path: int = 1) -> Result:
    options, kept = spec.options, spec.draws
    paths = options.get("num_paths", PATHFINDER_PATHS)
    each = options.get("num_single_draws", kept if paths == 1 else max(PATHFINDER_DRAWS, kept))
    is_resampled = paths > 1 and options.get("psis_resample", True) and options.get("calculate_lp", True)
    method = ["method=pathfinder", f"num_paths={paths}", f"num_draws={each}", f"num_psis_draws={kept}"]
    method += _arguments(options, *LBFGS_OPTIONS, "max_lbfgs_iters", "num_elbo_draws", "psis_resample", "calculate_lp")
    # Without resampling, each path that succeeds writes all its draws.
    rows = kept if is_resampled else range(each, paths * each + 1, each)
    output, console = session.run(method, rows=rows, chain=first_path, init=inits, refresh=PATHFINDER_REFRESH)
    if len(output.rows) < kept:
        raise StanError(f"the paths that succeeded gave {len(output.rows)} draws, and {kept} are needed")
    if len(output.rows) > kept:
        # Rows come path by path.
        chosen = np.sort(np.random.default_rng(session.seed).choice(len(output.rows), kept, replace=False))
        output = Output(output.header, [output.rows[row] for row in chosen])
    return output, _pathfinder_diagnostics(output, console, options.get("max_lbfgs_iters", STAN_LBFGS_ITERATIONS))


def _pathfinder_diagnostics(output: Output, console: str, most_iterations: int) -> Diagnostics:
    ended_badly = rf"Notes\s+{most_iterations}\s|Stan will still attempt pathfinder|Pathfinder iteration: [0-9]+ failed"
    unconverged = len(re.findall(ended_badly, console))
    # Stan prints the Pareto k only when it is above 0.7.
    pareto_k = float([math.nan, *re.findall(r"Pareto k value \((\S+)\)", console)][-1])
    # Resampling is with replacement, and a repeated draw repeats its row.
    repeats = np.array(list(Counter(output.rows).values()))
    ess = float(len(output.rows) ** 2 / (repeats**2).sum())
    is_repetitive = ess < len(output.rows) / 2
    problems = [f"{unconverged} path(s) did not converge"] if unconverged else []
    if is_repetitive:
        problems.append(f"only {len(repeats)} of the {len(output.rows)} draws are distinct")
    if not math.isnan(pareto_k):
        problems.append(f"Pareto k is {pareto_k:g}")
    return Diagnostics(
        Status.SHORT if unconverged or is_repetitive else Status.OK,
        "; ".join(problems),
        ess=ess,
        ess_for_rule=ess,
        converged=not unconverged,
        pareto_k=pareto_k,
        distinct_draws=len(repeats),
    )


def pathfinder_inits(session: Session, count: int) -> list[Values]:
    """A start for each chain, different where Pathfinder has that many distinct draws."""
    try:
        output, _ = pathfinder(
            session, FitSpec("pathfinder", draws=max(CANDIDATE_INITS, count)), 2, FIRST_PATH_OF_INITS
        )
    except StanError as error:
        raise StanError(f"Pathfinder found no initial values: {error}", crashed=error.crashed) from None
    shuffled = (output.rows[row] for row in np.random.default_rng(session.seed).permutation(len(output.rows)))
    distinct, names = Output(output.header, list(dict.fromkeys(shuffled))), session.program.interface.parameters
    draws = distinct.shaped(distinct.numbers(distinct.width_for(names)), names)
    return [{name: first_draw(value[chain % len(value) :]) for name, value in draws.items()} for chain in range(count)]


METHODS: dict[str, Callable[[Session, FitSpec, float | Values], Result]] = {
    "meanfield": advi,
    "fullrank": advi,
    "pathfinder": pathfinder,
    "laplace": laplace,
}
