"""Changing from stanli to CmdStan: where it cannot run a program, and where it is not confirmed."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from sbccli.errors import InputError, KilledError, ToolchainError
from sbccli.experiment.spec import STANLI
from sbccli.fitters.stan_fitter import StanFitter
from sbccli.plan.planner import Plan
from sbccli.stan.cmdstan.engine import on_cmdstan
from sbccli.stan.cmdstan.toolchain import Say, ensure_toolchain
from sbccli.stan.confirmation import Comparable, disagreement
from sbccli.stan.failures import NeedsCmdStanError, TimeLimitError
from sbccli.store.codec import decode
from sbccli.store.database import Store
from sbccli.store.fingerprints import fingerprint
from sbccli.store.record import Confirmation, RunRecord

LONG_RUN_SECONDS = 300.0
SECONDS_BEFORE_ESTIMATE = 5.0
# Counted with the finished ones, generously, so that the pilots of a short run do not make it look long.
FITS_UNDER_WAY = 8


def with_fallbacks[Result](attempt: Callable[[Mapping[str, str]], Result]) -> Result:
    """Try again, with one more program on CmdStan, whenever one turns out to need it."""
    fallbacks: dict[str, str] = {}
    while True:
        try:
            return attempt(fallbacks)
        except NeedsCmdStanError as error:
            fallbacks[error.digest] = error.problem


def confirm(comparisons: Iterable[Comparable], say: Say) -> Confirmation:
    """Raises NeedsCmdStanError if the engines disagree."""
    on_stanli = [case for case in comparisons if case.program.engine.name == STANLI]
    try:
        toolchain = ensure_toolchain(say)
        for case in on_stanli:
            if difference := disagreement(case, on_cmdstan(case.program, toolchain, say)):
                reason = f"stanli and CmdStan disagree on {case.program.name} in {difference}"
                say(f"{reason}. Starting again on CmdStan, which is the reference.")
                raise NeedsCmdStanError(reason, case.program.digest)
    except KilledError:
        raise
    except (ToolchainError, InputError) as error:
        return Confirmation("unavailable", " ".join(error.problem.split()))
    except TimeLimitError:
        return Confirmation("unavailable", "the comparison did not end in time")
    return Confirmation("agrees", f"CmdStan {toolchain.version} gives the same densities, gradients and quantities")


def recall_fallbacks(record: RunRecord, store: Store) -> None:
    """What one use of a folder has learnt of stanli holds for the next. Raises NeedsCmdStanError."""
    key = "fallbacks"
    known = (store.note(key) or {}) | record.fallbacks
    store.set_note(key, known)
    for used in record.engines:
        if used.engine == STANLI and used.digest in known:
            raise NeedsCmdStanError(known[used.digest], used.digest)


class LongRunWatch:
    """Tells from the first seconds of the fits whether the run will be long."""

    def __init__(self, total: int, *, is_on: bool) -> None:
        self.total, self.is_on = total, is_on
        self.started, self.finished, self.is_long = time.monotonic(), 0, False

    def should_stop(self) -> bool:
        if not self.is_on:
            return False
        seconds = time.monotonic() - self.started
        expected = seconds * self.total / min(self.total, self.finished + FITS_UNDER_WAY)
        self.is_long = self.is_long or (seconds > SECONDS_BEFORE_ESTIMATE and expected > LONG_RUN_SECONDS)
        return self.is_long


@dataclass
class RunConfirmation:
    plan: Plan
    store: Store
    say: Say
    number: int

    def recalled(self, record: RunRecord) -> RunRecord:
        stored = self.store.note(self._key(record, {}))
        return replace(record, confirmation=Confirmation(**stored) if stored else None)

    def __call__(self, record: RunRecord, why: str, suspects: Mapping[str, Sequence[int]]) -> RunRecord:
        """`suspects` are simulations to compare on, by the fingerprint of their fits. Raises NeedsCmdStanError."""
        if not record.uses_stanli or self.store.note(self._key(record, suspects)):
            return record
        self.say(f"{why}. Confirming stanli against CmdStan")
        try:
            confirmation = confirm([*self.plan.comparisons, *self._on_stored(suspects)], self.say)
        except NeedsCmdStanError as error:
            self.store.set_record(self.number, replace(record, confirmation=Confirmation("differs", error.problem)))
            raise
        if confirmation.result == "agrees":
            for covered in ({}, suspects):
                self.store.set_note(self._key(record, covered), asdict(confirmation))
        elif record.confirmation:
            # An earlier one stands, though these simulations could not be added to it.
            confirmation = record.confirmation
        record = replace(record, confirmation=confirmation)
        self.store.set_record(self.number, record)
        return record

    def _key(self, record: RunRecord, suspects: Mapping[str, Sequence[int]]) -> str:
        fits = [arm.fingerprint for _, arm in record.arms()]
        return f"confirmation {fingerprint(fits, [list(suspects.get(each, ())) for each in fits])}"

    def _on_stored(self, suspects: Mapping[str, Sequence[int]]) -> Iterable[Comparable]:
        for job in self.plan.jobs:
            for sim in suspects.get(job.fingerprint, ()):
                stored = self.store.dataset(job.datasets_fingerprint, sim)
                if stored and isinstance(job.fitter, StanFitter):
                    values = decode(stored)
                    yield Comparable(job.fitter.program, job.data | values, [values])
