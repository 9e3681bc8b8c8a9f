"""What all of CmdStan's methods share: a scratch session with a deadline, initial values, and failure as a status."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sbccli.experiment.spec import FROM_PATHFINDER, FitSpec
from sbccli.fitters.approximations import METHODS, pathfinder_inits
from sbccli.fitters.base import WHOLE, Diagnostics, Fit, Fitter, Request, Status
from sbccli.stan.process import TimeLimitError
from sbccli.stan.program import Program, Session, StanError
from sbccli.values import Values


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

    def inits(self, session: Session, count: int) -> list[float | Values]:
        inits = self.spec.inits
        return [*pathfinder_inits(session, count)] if inits == FROM_PATHFINDER else [inits] * count


@dataclass(frozen=True)
class Approximation(StanFitter):
    def attempt(self, session: Session, request: Request) -> Fit:
        output, diagnostics = METHODS[self.spec.method](session, self.spec, *self.inits(session, 1))
        table = output.numbers(output.width_for(request.wanted))
        return Fit(diagnostics, {WHOLE: output.shaped(table, request.wanted)})
