"""NUTS at two efforts: `exact` is the fit that the user ships, and `auto` the cheapest that can check the model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sbccli.experiment.fit_settings import ADAPTATION, STAN_CHAINS, STAN_ITERATIONS
from sbccli.experiment.spec import FitSpec
from sbccli.fitters.base import WHOLE, Diagnostics, Fit, Request, Status
from sbccli.fitters.chains import Chain, adapted_metric, continued, run_chain
from sbccli.fitters.stan_fitter import Approximation, StanFitter
from sbccli.stan.output import Output
from sbccli.stan.process import TimeLimitError
from sbccli.stan.program import Program, Session, StanError
from sbccli.stats.thinning import Mixing, is_enough, kept_rows, mixing
from sbccli.values import Values

STAN_TREEDEPTH = 10
PILOT_DATASETS = 4
COLD_WARMUP = {"iter_warmup": 200}
# The pilot's metric makes a short warm-up enough, but not in Stan's own split of it. A metric learnt before the chain
# has arrived makes wide models several times slower, and a hurried step size causes divergences.
PILOTED_WARMUP = {"iter_warmup": 120, "adapt_init_phase": 45, "adapt_metric_window": 35, "adapt_step_size": 40}
CAREFUL_WARMUP = {"iter_warmup": 1000, "adapt_delta": 0.95}
FIRST_DRAWS_PER_KEPT = 4
MAX_GROWTH = 1.25
# Each attempt numbers its stretches from here, so that no two share a random stream.
FIRST_ID_OF_REDO = 1001


@dataclass(frozen=True)
class Sample:
    chains: list[Chain]
    mixing: Mixing

    @property
    def total(self) -> int:
        return sum(len(chain.table) for chain in self.chains)

    @property
    def divergences(self) -> int:
        return int(sum(chain.column("divergent__").sum() for chain in self.chains))


@dataclass(frozen=True)
class Nuts(StanFitter):
    @property
    def pilot_count(self) -> int:
        options = self.spec.options
        learns_diagonal = options.get("metric", "diag_e") == "diag_e" and "inv_metric" not in options
        return PILOT_DATASETS if self.spec.effort == "auto" and learns_diagonal else 0

    def pilot(self, request: Request) -> Values:
        try:
            with self.session(request) as session:
                (inits,) = self.inits(session, 1)
                run_chain(session, 1, inits, COLD_WARMUP | self.spec.options | {"iter_sampling": 1})
                return {"inv_metric": adapted_metric(session)}
        except (StanError, TimeLimitError):
            return {}

    def tune(self, pilots: Sequence[Values]) -> Values:
        metrics = [pilot["inv_metric"] for pilot in pilots if pilot]
        if len({metric.shape for metric in metrics}) != 1:
            return {}
        return {"inv_metric": np.exp(np.log(metrics).mean(axis=0))}

    def attempt(self, session: Session, request: Request) -> Fit:
        return (self._auto if self.spec.effort == "auto" else self._exact)(session, request)

    def four_chain_refit(self, request: Request) -> Diagnostics | None:
        """One chain cannot show that there are several modes."""
        if self.spec.effort != "auto":
            return None
        # Only the diagnostics count, and four chains of Stan's length cannot supply any number of draws.
        return Nuts(self.program, replace(self.spec, effort="exact", draws=STAN_CHAINS)).fit(request).diagnostics

    def _exact(self, session: Session, request: Request) -> Fit:
        options: dict[str, Any] = {"iter_warmup": STAN_ITERATIONS, "iter_sampling": STAN_ITERATIONS} | self.spec.options
        ids = options.get("chain_ids", range(1, options.get("chains", STAN_CHAINS) + 1))
        starts = zip(ids, self.inits(session, len(ids)), strict=True)
        return self._thinned(self._judged([run_chain(session, id_, inits, options) for id_, inits in starts]), request)

    def _auto(self, session: Session, request: Request) -> Fit:
        warmup = PILOTED_WARMUP | request.tuning if request.tuning else COLD_WARMUP
        if any(key in self.spec.options for key in ADAPTATION if key != "adapt_delta"):
            # The user's windows were chosen for a warm-up of the usual length.
            warmup = {"iter_warmup": STAN_ITERATIONS}
        try:
            sample = self._extended(session, request, 1, warmup | self.spec.options, until_divergence=True)
            if not sample.divergences and self._is_enough(sample, request):
                return self._thinned(sample, request)
        except StanError:
            # Such as a pilot's metric of the wrong size; a real fault shows again below.
            pass
        options = CAREFUL_WARMUP | self.spec.options
        fit = self._thinned(
            self._extended(session, request, FIRST_ID_OF_REDO, options, until_divergence=False), request
        )
        return replace(fit, diagnostics=replace(fit.diagnostics, redone=True))

    def _extended(
        self, session: Session, request: Request, chain_id: int, options: Mapping[str, Any], *, until_divergence: bool
    ) -> Sample:
        """One chain, made longer until it meets the ESS rule or the cap."""
        kept = self.spec.draws
        cap = max(4000, 40 * kept)
        length = kept * math.ceil(FIRST_DRAWS_PER_KEPT * request.ess_margin * max(1, 100 / kept))
        (inits,) = self.inits(session, 1)
        sample = self._judged([run_chain(session, chain_id, inits, {**options, "iter_sampling": length})])
        while (
            sample.total < cap
            and not self._is_enough(sample, request)
            and not (until_divergence and sample.divergences)
        ):
            needed = sample.total * request.ess_margin * kept / sample.mixing.ess_for_rule
            # A short chain's ESS is noisy, so grow it in small steps.
            total = min(cap, kept * math.ceil(min(needed, MAX_GROWTH * sample.total) / kept))
            total, chain_id = max(total, sample.total + kept), chain_id + 1
            try:
                chain = continued(session, sample.chains[0], chain_id, options, total - sample.total)
            except StanError:
                # A draw that has rounded onto a bound is no valid start.
                break
            sample = self._judged([chain])
        return sample

    def _judged(self, chains: list[Chain]) -> Sample:
        columns = chains[0].output.columns_of(["lp__", *self.program.interface.parameters])
        draws = np.stack([chain.table.T[columns] for chain in chains], axis=1)
        if len(columns) == 1:
            # Without parameters, the generated quantities are independent draws.
            return Sample(chains, Mixing(draws.size, math.inf, math.nan))
        return Sample(chains, mixing(draws))

    def _is_enough(self, sample: Sample, request: Request) -> bool:
        return is_enough(sample.total, sample.mixing.ess_for_rule, self.spec.draws, request.ess_margin)

    def _thinned(self, sample: Sample, request: Request) -> Fit:
        rows = kept_rows(sample.total, self.spec.draws)
        output = Output(sample.chains[0].output.header, [row for chain in sample.chains for row in chain.output.rows])
        table = np.concatenate([chain.table for chain in sample.chains])
        width = output.width_for(request.wanted)
        kept = table[rows] if width <= table.shape[1] else output.numbers(width, rows)
        deepest = self.spec.options.get("max_treedepth", STAN_TREEDEPTH)
        enough = self._is_enough(sample, request)
        diagnostics = Diagnostics(
            Status.OK if enough else Status.SHORT,
            ""
            if enough
            else f"ESS {sample.mixing.ess_for_rule:.0f} of {sample.total} draws is too low to thin to {len(rows)}",
            rhat=sample.mixing.rhat,
            ess=sample.mixing.ess,
            ess_for_rule=min(sample.mixing.ess_for_rule, sample.total),
            divergences=sample.divergences,
            treedepth_hits=int(sum((chain.column("treedepth__") >= deepest).sum() for chain in sample.chains)),
        )
        traced = {"divergent__", *request.wanted}
        chains = [
            chain.output.shaped(chain.output.numbers(output.width_for(traced)), traced)
            for chain in sample.chains
            if request.replay_log
        ]
        return Fit(diagnostics, {WHOLE: output.shaped(kept, request.wanted)}, chains)


def stan_fitter(program: Program, spec: FitSpec) -> StanFitter:
    return (Nuts if spec.method == "nuts" else Approximation)(program, spec)
