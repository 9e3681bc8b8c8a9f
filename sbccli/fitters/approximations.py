"""ADVI, Pathfinder and Laplace, which only CmdStan has.

A fit that did not converge is ranked all the same, and flagged: dropping it would flatter the method.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from cmdstanpy.cmdstan_args import LaplaceArgs, OptimizeArgs, PathfinderArgs, VariationalArgs

from sbccli.experiment.fit_settings import PATHFINDER_DRAWS, PATHFINDER_PATHS
from sbccli.experiment.spec import FitSpec
from sbccli.fitters.base import Diagnostics, Status
from sbccli.fitters.diagnostics import of_resampled, rows_at_random
from sbccli.stan.cmdstan.session import CmdStanSession
from sbccli.stan.draws import Draws
from sbccli.stan.failures import StanError
from sbccli.stan.program import Session, Start
from sbccli.values import Values

STAN_LBFGS_ITERATIONS = 1000
# Far from the ids of chains, so that they share no random stream with the search for their starts.
FIRST_PATH_OF_INITS = 1_000_001
CANDIDATE_INITS = 100
# Common at a kink of the density. Stan calls it an error, but writes the best point that it has found.
LINE_SEARCH_FAILED = "Line search failed"

Result = tuple[Draws, Diagnostics]
"""Exactly the draws to rank."""


def approximate(session: Session, spec: FitSpec, inits: Start) -> Result:
    assert isinstance(session, CmdStanSession)
    return {"meanfield": advi, "fullrank": advi, "pathfinder": pathfinder, "laplace": laplace}[spec.method](
        session, spec, inits
    )


def _for_stan(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key != "require_converged"}


def _convergence(problem: str, options: Mapping[str, Any]) -> Diagnostics:
    if problem and options.get("require_converged"):
        raise StanError(problem)
    return Diagnostics(Status.SHORT if problem else Status.OK, problem, converged=not problem)


def advi(session: CmdStanSession, spec: FitSpec, inits: Start) -> Result:
    options = spec.options
    method = VariationalArgs(algorithm=spec.method, output_samples=spec.draws, **_for_stan(options))
    draws, console = session.run(session.commands.of(method, inits), spec.draws + 1)
    problem = ""
    if "The algorithm may not have converged" in console:
        problem = "ADVI reached its last iteration before it converged"
    elif "The ELBO at a previous iteration is larger" in console:
        problem = "ADVI stopped at an ELBO well below its best"
    # The first row is the mean, not a draw.
    return draws.rows(slice(1, None)), _convergence(problem, options)


def laplace(session: CmdStanSession, spec: FitSpec, inits: Start) -> Result:
    search, jacobian = spec.options.get("opt_args", {}), spec.options.get("jacobian", True)
    optimiser = OptimizeArgs(**{"algorithm": "lbfgs", "jacobian": jacobian} | _for_stan(search))
    _, console = session.run(session.commands.of(optimiser, inits), 1, despite=LINE_SEARCH_FAILED)
    problem = ""
    if LINE_SEARCH_FAILED in console:
        problem = "the search for the mode ended in a failed line search"
    elif "Maximum number of iterations hit" in console or _last_newton_step(console) > 1e-8:
        problem = "the search for the mode reached its last iteration"
    diagnostics = _convergence(problem, search)
    method = LaplaceArgs(session.keep_output("mode.csv"), spec.draws, jacobian)
    return session.run(session.commands.of(method), spec.draws)[0], diagnostics


def _last_newton_step(console: str) -> float:
    """Newton's method stops when it gains less than 1e-8, and does not say so."""
    return abs(float([0, *re.findall(r"Improved by (\S+)\.\s", console)][-1]))


def pathfinder(session: CmdStanSession, spec: FitSpec, inits: Start, first_path: int = 1) -> Result:
    options, kept = spec.options, spec.draws
    paths = options.get("num_paths", PATHFINDER_PATHS)
    each = options.get("num_single_draws", kept if paths == 1 else max(PATHFINDER_DRAWS, kept))
    is_resampled = paths > 1 and options.get("psis_resample", True) and options.get("calculate_lp", True)
    others = {key: value for key, value in options.items() if key not in ("num_paths", "num_single_draws")}
    method = PathfinderArgs(num_paths=paths, num_draws=each, num_psis_draws=kept, **others)
    # Without resampling, each path that succeeds writes all its draws.
    rows = kept if is_resampled else range(each, paths * each + 1, each)
    output, console = session.run(session.commands.of(method, inits, first_path), rows)
    if len(output) < kept:
        raise StanError(f"the paths that succeeded gave {len(output)} draws, and {kept} are needed")
    if len(output) > kept:
        output = output.rows(rows_at_random(len(output), kept, session.seed))
    return output, _pathfinder_diagnostics(output, console, options.get("max_lbfgs_iters", STAN_LBFGS_ITERATIONS))


def _pathfinder_diagnostics(output: Draws, console: str, most_iterations: int) -> Diagnostics:
    ended_badly = rf"Notes\s+{most_iterations}\s|Stan will still attempt pathfinder|Pathfinder iteration: [0-9]+ failed"
    unconverged = len(re.findall(ended_badly, console))
    # Stan prints the Pareto k only when it is above 0.7.
    pareto_k = float([math.nan, *re.findall(r"Pareto k value \((\S+)\)", console)][-1])
    resampled = of_resampled(output.table)
    problems = [f"{unconverged} path(s) did not converge" if unconverged else "", resampled.message]
    if not math.isnan(pareto_k):
        problems.append(f"Pareto k is {pareto_k:g}")
    return replace(
        resampled,
        status=Status.SHORT if unconverged else resampled.status,
        message="; ".join(filter(None, problems)),
        converged=not unconverged,
        pareto_k=pareto_k,
    )


def pathfinder_inits(session: Session, count: int) -> list[Values]:
    """A start for each chain, different where Pathfinder has that many distinct draws."""
    assert isinstance(session, CmdStanSession)
    try:
        output, _ = pathfinder(
            session, FitSpec("pathfinder", draws=max(CANDIDATE_INITS, count)), 2, FIRST_PATH_OF_INITS
        )
    except StanError as error:
        raise StanError(f"Pathfinder found no initial values: {error}", crashed=error.crashed) from None
    shuffled = np.random.default_rng(session.seed).permutation(len(output)).tolist()
    distinct = list({output.table[row].tobytes(): row for row in shuffled}.values())
    return [output.row(distinct[chain % len(distinct)], session.program.interface.parameters) for chain in range(count)]
