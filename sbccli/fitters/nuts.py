"""NUTS at two efforts: `exact` is the fit that the user ships, and `auto` the cheapest that can check the model."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sbccli.experiment.fit_settings import ADAPTATION, STAN_CHAINS, STAN_ITERATIONS
from sbccli.fitters.base import WHOLE, Fit, Fitter, Request
from sbccli.fitters.diagnostics import STAN_TREEDEPTH, of_chains
from sbccli.fitters.stan_fitter import StanFitter
from sbccli.fitters.warmup import Warmed, warm_up, with_metric
from sbccli.stan.draws import joined
from sbccli.stan.failures import StanError, TimeLimitError
from sbccli.stan.program import Chain, Session, Start
from sbccli.stats.metric import diagonal_of, shared_metric
from sbccli.stats.thinning import Mixing, is_enough, kept_rows, mixing
from sbccli.values import Values

PILOT_DATASETS = 4
SHORT_WARMUP = 200
CAREFUL_WARMUP = {"iter_warmup": 1000, "adapt_delta": 0.95}
FIRST_DRAWS_PER_KEPT = 3
MAX_GROWTH = 1.25
# A first attempt that would need this many times the cap is stuck.
HOPELESS = 2
# Each attempt numbers its stretches from here, so that no two share a random stream.
FIRST_ID_OF_REDO = 1001


@dataclass(frozen=True)
class Sample:
    chains: list[Chain]
    mixing: Mixing

    @property
    def total(self) -> int:
        return sum(len(chain.draws) for chain in self.chains)

    @property
    def divergences(self) -> int:
        return int(sum(chain.draws.column("divergent__").sum() for chain in self.chains))


@dataclass(frozen=True)
class Nuts(StanFitter):
    @property
    def _learns_metric(self) -> bool:
        """A metric or windows of the user's are left to Stan's own adaptation."""
        own = {"metric", "inv_metric", *ADAPTATION} - {"adapt_delta"}
        return bool(self.program.interface.parameters) and not own & self.spec.options.keys()

    @property
    def is_automatic(self) -> bool:
        return self.spec.effort == "auto"

    @property
    def pilot_count(self) -> int:
        return PILOT_DATASETS if self.is_automatic and self._learns_metric else 0

    def pilot(self, request: Request) -> Values:
        try:
            with self.session(request) as session:
                (inits,) = self.inits(session, 1)
                warmed = warm_up(session, inits, self.spec.options, itertools.count(1))
                return {"inv_metric": diagonal_of(warmed.options["inv_metric"])}
        except StanError, TimeLimitError:
            return {}

    def tune(self, pilots: Sequence[Values]) -> Values:
        metrics = [pilot["inv_metric"] for pilot in pilots if pilot]
        if len({metric.shape for metric in metrics}) != 1:
            return {}
        return {"inv_metric": shared_metric(metrics)}

    def attempt(self, session: Session, request: Request) -> Fit:
        return (self._auto if self.is_automatic else self._exact)(session, request)

    def with_several_chains(self) -> Fitter:
        if self.spec.effort == "exact" and self.spec.options.get("chains", STAN_CHAINS) > 1:
            return self
        options = {key: value for key, value in self.spec.options.items() if key not in ("chains", "chain_ids")}
        # Only the diagnostics count, and four chains of Stan's length cannot supply any number of draws.
        return Nuts(self.program, replace(self.spec, effort="exact", draws=STAN_CHAINS, options=options))

    def _exact(self, session: Session, request: Request) -> Fit:
        options: dict[str, Any] = {"iter_warmup": STAN_ITERATIONS, "iter_sampling": STAN_ITERATIONS} | self.spec.options
        ids = options.get("chain_ids", range(1, options.get("chains", STAN_CHAINS) + 1))
        starts = dict(zip(ids, self.inits(session, len(ids)), strict=True))
        return self._thinned(session, self._judged(session.sample(options, starts)), request)

    def _auto(self, session: Session, request: Request) -> Fit:
        (inits,) = self.inits(session, 1)
        try:
            chain_ids = itertools.count(1)
            warmed = self._warmed(session, request, inits, chain_ids)
            sample = self._extended(session, request, warmed, chain_ids, may_give_up=True)
            if not sample.divergences and self._is_enough(sample, request):
                return self._thinned(session, sample, request)
        except StanError:
            # Such as a pilot's metric of the wrong size, or too short a warm-up; a real fault shows again below.
            pass
        careful = Warmed(inits, CAREFUL_WARMUP | self.spec.options)
        sample = self._extended(session, request, careful, itertools.count(FIRST_ID_OF_REDO), may_give_up=False)
        fit = self._thinned(session, sample, request)
        return replace(fit, diagnostics=replace(fit.diagnostics, redone=True))

    def _warmed(self, session: Session, request: Request, inits: Start, chain_ids: Iterator[int]) -> Warmed:
        if self._learns_metric:
            return warm_up(session, inits, self.spec.options | request.tuning, chain_ids)
        # The user's windows were chosen for a warm-up of the usual length.
        has_windows = any(key in self.spec.options for key in ADAPTATION if key != "adapt_delta")
        return Warmed(inits, {"iter_warmup": STAN_ITERATIONS if has_windows else SHORT_WARMUP} | self.spec.options)

    def _extended(
        self, session: Session, request: Request, warmed: Warmed, chain_ids: Iterator[int], *, may_give_up: bool
    ) -> Sample:
        """One chain, made longer until it meets the ESS rule or the cap."""
        kept = self.spec.draws
        cap = max(4000, 40 * kept)
        length = kept * math.ceil(FIRST_DRAWS_PER_KEPT * request.ess_margin * max(1, 100 / kept))
        options = warmed.options | {"iter_sampling": length}
        sample = self._judged(session.sample(options, {next(chain_ids): warmed.start}))
        while sample.total < cap and not self._is_enough(sample, request):
            needed = sample.total * request.ess_margin * kept / sample.mixing.ess_for_rule
            if may_give_up and (sample.divergences or needed > HOPELESS * cap):
                break
            # A short chain's ESS is noisy, so grow it in small steps.
            total = min(cap, kept * math.ceil(min(needed, MAX_GROWTH * sample.total) / kept))
            try:
                chain = self._continued(session, sample.chains[0], next(chain_ids), max(total - sample.total, kept))
            except StanError:
                # A draw that has rounded onto a bound is no valid start.
                break
            sample = self._judged([chain])
        return sample

    def _continued(self, session: Session, chain: Chain, chain_id: int, iterations: int) -> Chain:
        """From its last draw, with its step size and metric."""
        options = {key: value for key, value in self.spec.options.items() if key in ("max_treedepth", "metric")}
        options |= {"iter_warmup": 0, "iter_sampling": iterations, "adapt_engaged": False, "step_size": chain.step_size}
        start = chain.draws.row(-1, self.program.interface.parameters)
        (later,) = session.sample(with_metric(options, chain.inv_metric), {chain_id: start})
        return chain._replace(draws=joined([chain.draws, later.draws]))

    def _judged(self, chains: list[Chain]) -> Sample:
        columns = chains[0].draws.columns_of(["lp__", *self.program.interface.parameters])
        draws = np.stack([chain.draws.table.T[columns] for chain in chains], axis=1)
        if len(columns) == 1:
            # Without parameters, the generated quantities are independent draws.
            return Sample(chains, Mixing(draws.size, math.inf, math.nan))
        return Sample(chains, mixing(draws))

    def _is_enough(self, sample: Sample, request: Request) -> bool:
        return is_enough(sample.total, sample.mixing.ess_for_rule, self.spec.draws, request.ess_margin)

    def _thinned(self, session: Session, sample: Sample, request: Request) -> Fit:
        rows, draws = kept_rows(sample.total, self.spec.draws), joined([chain.draws for chain in sample.chains])
        deepest = self.spec.options.get("max_treedepth", STAN_TREEDEPTH)
        diagnostics = replace(
            of_chains(sample.mixing, sample.total, self.spec.draws, request.ess_margin),
            divergences=sample.divergences,
            treedepth_hits=int((draws.column("treedepth__") >= deepest).sum()),
        )
        posterior = session.with_generated(draws.rows(rows)).shaped(request.wanted)
        traced = sample.chains if request.replay_log else []
        chains = [session.with_generated(chain.draws).shaped({"divergent__", *request.wanted}) for chain in traced]
        return Fit(diagnostics, {WHOLE: posterior}, chains)
