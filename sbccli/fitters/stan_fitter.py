"""What all of Stan's methods share: a session with a deadline, initial values, and failure as a status."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sbccli.experiment.spec import FROM_PATHFINDER, FitSpec
from sbccli.fitters.base import WHOLE, Diagnostics, Fit, Fitter, Request, Status
from sbccli.stan.failures import StanError, TimeLimitError
from sbccli.stan.inputs import as_declared
from sbccli.stan.program import Program, Session, Start


@dataclass(frozen=True)
class StanFitter(Fitter):
    program: Program
    spec: FitSpec

    def fit(self, request: Request) -> Fit:
        try:
            with self.session(request) as session:
                return self.attempt(session, request)
        except StanError as error:
            return Fit(Diagnostics(Status.FAILED, str(error)))
        except TimeLimitError:
            return Fit.timed_out(self.spec.timeout)

    def attempt(self, session: Session, request: Request) -> Fit:
        raise NotImplementedError

    @contextmanager
    def session(self, request: Request) -> Iterator[Session]:
        wanted = {"energy__", *self.program.interface.parameters, *request.wanted}
        with self.program.session(
            request.data, request.seed, time.monotonic() + self.spec.timeout, wanted, request.replay_log
        ) as session:
            yield session

    def inits(self, session: Session, count: int) -> list[Start]:
        if self.spec.inits == FROM_PATHFINDER:
            from sbccli.fitters.approximations import pathfinder_inits

            return [*pathfinder_inits(session, count)]
        if isinstance(self.spec.inits, dict):
            return [as_declared(self.spec.inits, self.program.interface.parameters)] * count
        return [self.spec.inits] * count


@dataclass(frozen=True)
class Approximation(StanFitter):
    def attempt(self, session: Session, request: Request) -> Fit:
        # It loads cmdstanpy, which takes half a second.
        from sbccli.fitters.approximations import approximate

        draws, diagnostics = approximate(session, self.spec, *self.inits(session, 1))
        return Fit(diagnostics, {WHOLE: draws.shaped(request.wanted)})
