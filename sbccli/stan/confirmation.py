"""Whether stanli and CmdStan make the same of a program."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from sbccli.stan.draws import Draws, joined
from sbccli.stan.failures import StanError
from sbccli.stan.program import Program, Session
from sbccli.stan.stanli.engine import StanliSession
from sbccli.values import Array, Value, Values

SECONDS = 600
SEED = 1
TOLERANCE = 1e-6
# The two may take a solver's steps differently, within its own tolerance.
TOLERANCE_WITH_SOLVER = 1e-3
# They approximate the derivatives of some distribution functions differently. That cannot bias NUTS, which accepts
# its steps by the density.
GRADIENT_TOLERANCE_FACTOR = 100
RANDOM_STARTS = 3
# Too short for rounding errors to grow. With far smaller steps they would decide whether NUTS takes a random number.
_SHORT_WALK = {"iter_warmup": 0, "iter_sampling": 2, "adapt_engaged": False, "step_size": 0.01, "max_treedepth": 1}
# A quantity that is the same this many times over in both engines is taken not to be random.
REPEATS = 30


@dataclass(frozen=True)
class Comparable:
    """A program on one dataset, with values of its parameters. Random ones are tried too."""

    program: Program
    data: Mapping[str, Value]
    points: Sequence[Values]


def disagreement(case: Comparable, reference: Program) -> str:
    """In what the program differs on the two engines; empty if in nothing. Raises TimeLimitError."""
    deadline = time.monotonic() + SECONDS
    with (
        case.program.session(case.data, SEED, deadline) as ours,
        reference.session(case.data, SEED, deadline) as theirs,
    ):
        assert isinstance(ours, StanliSession)
        return next(_Pair(ours, theirs).differences(case.points), "")


@dataclass(frozen=True)
class _Pair:
    ours: StanliSession
    theirs: Session

    def differences(self, given: Sequence[Values]) -> Iterator[str]:
        parameters = self.ours.program.interface.parameters
        # With one seed, both take the same starts and the same random numbers in the generated quantities.
        ours = _or_error(lambda: joined(self.ours.sample_whole(_SHORT_WALK, RANDOM_STARTS)))
        theirs = _or_error(self._walk_on_cmdstan)
        starts = [theirs.row(0, parameters)] if isinstance(theirs, Draws) else []
        # What has no truth keeps its random value.
        points = [(starts[0] if starts else {}) | point for point in given] if parameters else []
        if parameters:
            yield from self._in_densities([*points, *starts])
        for point in points:
            yield from self._in_fixed_quantities(point)
        if isinstance(ours, Draws) and isinstance(theirs, Draws):
            yield from self._in_variables(ours, theirs)
        yield from _one_fails(ours, theirs)

    def _walk_on_cmdstan(self) -> Draws:
        chains = self.theirs.sample(_SHORT_WALK, dict.fromkeys(range(1, RANDOM_STARTS + 1), 2))
        return joined([chain.draws for chain in chains])

    def _in_densities(self, points: Sequence[Values]) -> Iterator[str]:
        """Both as the sampler has them, and as the checks do."""
        densities = []
        for point in points:
            ours, theirs = (_or_error(partial(_densities, session, point)) for session in (self.ours, self.theirs))
            if isinstance(ours, StanError) or isinstance(theirs, StanError):
                yield from _one_fails(ours, theirs)
                continue
            densities.append([ours[:2], theirs[:2]])
            if not self._is_close(
                ours[2:], theirs[2:], GRADIENT_TOLERANCE_FACTOR * np.abs(theirs[2:]).max(initial=1)
            ).all():
                yield "the gradient"
        if densities:
            ours, theirs = np.array(densities).swapaxes(0, 1)
            # They may drop different constants.
            if not self._is_close(ours - ours[0], theirs - theirs[0], np.abs(theirs).max()).all():
                yield "the log density"

    def _in_fixed_quantities(self, point: Values) -> Iterator[str]:
        """From a given point the engines' random numbers differ."""
        ours, theirs = (_or_error(partial(_repeated, session, point)) for session in (self.ours, self.theirs))
        if isinstance(ours, Draws) and isinstance(theirs, Draws):
            yield from self._in_variables(ours, theirs, is_fixed_only=True)
        yield from _one_fails(ours, theirs)

    def _in_variables(self, ours: Draws, theirs: Draws, *, is_fixed_only: bool = False) -> Iterator[str]:
        for name in self.ours.program.interface.outputs:
            first, second = (draws.table[:, draws.columns_of([name])] for draws in (ours, theirs))
            if first.shape != second.shape:
                yield f"the size of `{name}`"
                continue
            if is_fixed_only:
                is_compared = (first == first[0]).all(axis=0) & (second == second[0]).all(axis=0)
            else:
                # After an error in the generated quantities stanli blanks the whole row, and CmdStan only those.
                is_blank = np.isnan(ours.table[:, ours.columns_of(self.ours.program.interface.outputs)]).all(axis=1)
                is_compared = ~np.reshape(is_blank, (-1, 1)) | (name in self.ours.program.interface.generated)
            if (is_compared & ~self._is_close(first, second, np.abs(second))).any():
                yield f"the value of `{name}`"

    def _is_close(self, ours: Array, theirs: Array, size: Array | float) -> Array:
        tolerance = TOLERANCE_WITH_SOLVER if self.ours.program.interface.has_solver else TOLERANCE
        with np.errstate(invalid="ignore"):
            is_near = np.abs(ours - theirs) <= tolerance * np.maximum(1, np.nan_to_num(size, posinf=0))
        return is_near | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))


def _densities(session: Session, point: Values) -> Array:
    found = np.append(session.log_density(point), session.log_density_and_gradient(point))
    if not np.isfinite(found).all():
        raise StanError("the log density or its gradient is not finite")
    return found


def _repeated(session: Session, point: Values) -> Draws:
    draws, problem = session.repeat(point, REPEATS)
    generated = draws.table[:, draws.columns_of(session.program.interface.generated)]
    # An error that comes only now and then depends on the random numbers.
    if problem and np.isnan(generated).all():
        raise StanError(problem)
    return draws


def _or_error[Result](step: Callable[[], Result]) -> Result | StanError:
    try:
        return step()
    except StanError as error:
        return error


def _one_fails(ours: object, theirs: object) -> Iterator[str]:
    if isinstance(ours, StanError) and not isinstance(theirs, StanError):
        yield f"an error that only stanli gives ({ours})"
    if isinstance(theirs, StanError) and not isinstance(ours, StanError):
        yield f"an error that only CmdStan gives ({theirs})"
