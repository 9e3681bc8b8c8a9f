"""Truths from the prior of a model, by NUTS on that model without its observation statements."""

import math

import numpy as np

from sbccli.checks.context import CheckContext
from sbccli.experiment.fit_settings import STAN_CHAINS, STAN_ITERATIONS
from sbccli.experiment.spec import Arm, FitSpec, Scenario
from sbccli.posterior.base_fits import is_poor_base_fit
from sbccli.posterior.truth_sources import TruthSource, stan_source
from sbccli.stan.derivation.observations import Observations
from sbccli.stan.derivation.prior_program import prior_program
from sbccli.stan.syntax.tree import PARAMETERS
from sbccli.values import is_plain

PRIOR = "the prior"
ITERATIONS_PER_TRUTH = 10
MAX_DIVERGENT_SHARE = 0.01


def prior_truths(context: CheckContext, scenario: Scenario, observations: Observations, size: int) -> TruthSource:
    """In blocks of this size. How the arms fit has no bearing on them."""
    source = context.derived_source(observations.model, "prior", prior_program(observations))
    length = max(STAN_ITERATIONS, math.ceil(size * ITERATIONS_PER_TRUTH / STAN_CHAINS))
    options = {"adapt_delta": 0.95, "iter_sampling": length}
    fit = FitSpec("nuts", "exact", size, scenario.timeout, options=options, engine=scenario.engine)
    where = observations.model.where(observations.tree.block(PARAMETERS)[0])
    arm = Arm(PRIOR, where, source, fit, scenario.data, {}, None, False, {})
    truths = stan_source(context, scenario, arm, is_prior=True)
    found = truths.diagnostics
    divergent = (found.divergences or 0) / (STAN_CHAINS * length)
    if is_poor_base_fit(found, size) or divergent > MAX_DIVERGENT_SHARE:
        sizes = {
            name: np.abs(draws).max()
            for name in truths.parameters
            if is_plain(draws := truths.first_block[name]) and draws.size
        }
        widest = max(sizes, key=sizes.__getitem__)
        token = observations.model.declarations[widest].token
        raise observations.model.place_of(token).error(
            f"NUTS cannot sample the prior (R-hat {found.rhat:.2f}, ESS {found.ess:.0f}, "
            f"{divergent:.1%} of the transitions divergent), so its draws cannot serve as truths. "
            f"The widest parameter is `{widest}`, which reaches {sizes[widest]:.3g}",
            "give each parameter a proper prior and write hierarchical ones non-centred, or use `mode: posterior`",
        )
    if divergent:
        context.warnings.append(
            f"{divergent:.2%} of the transitions diverged in sampling the prior, so the truths may miss a part of it"
        )
    return truths
