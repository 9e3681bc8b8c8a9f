"""Posterior mode's stand-in for a YAML `prior`: the truth is given, and only what follows from it is worked out."""

from collections.abc import Collection
from dataclasses import replace

from numpy.random import Generator

from sbccli.errors import Location, suggest
from sbccli.experiment.spec import SimulatorSpec
from sbccli.expressions.entry import Entry
from sbccli.simulators.yaml_simulator import YamlSimulator
from sbccli.values import Values


def with_supplied(spec: SimulatorSpec, names: Collection[str]) -> SimulatorSpec:
    """Give an entry to each of these names that has none. It is never drawn; it only says that the name is random."""
    defined = {entry.name for entry in spec.entries}
    added = (Entry(name, "std_normal()", spec.where) for name in sorted(set(names) - defined))
    return replace(spec, prior=(*added, *spec.prior))


class EntriesAtTruth:
    def __init__(
        self,
        entries: YamlSimulator,
        known: Collection[str],
        needed: Collection[str],
        fresh: Collection[str],
        where: Location,
    ) -> None:
        """`known` are the names that have a truth, `needed` those that the likelihood reads, and `where` is `pool`."""
        self.entries, spec = entries, entries.spec
        self.steps = list(spec.covariates)
        self.renewed: set[str] = set()
        """The fresh effects, and what is computed from them."""
        changed = {entry.name for entry in spec.covariates}
        unknown_source: dict[str, Entry] = {}
        for entry in spec.prior:
            name, reads = entry.name, set(entry.names)
            lacking = [unknown_source[read] for read in entry.names if read in unknown_source]
            if name in fresh and lacking:
                raise _no_truth(lacking[0], known)
            if name in fresh and not entry.is_random and not reads & self.renewed:
                raise where.error(f"`fresh` has `{name}`, which is computed", "list the random entry behind it instead")
            if name in fresh or not (entry.is_random or lacking or (name in known and not reads & changed)):
                self.steps.append(entry)
                changed |= {name} if name in fresh or reads & changed else set()
                self.renewed |= {name} if name in fresh or reads & self.renewed else set()
            elif name not in known or (not entry.is_random and reads & self.renewed):
                unknown_source[name] = entry if entry.is_random else lacking[0]
        if unknown := set(needed) & unknown_source.keys():
            raise _no_truth(unknown_source[min(unknown)], known)

    def __call__(self, rng: Generator, truth: Values) -> tuple[Values, Collection[str]]:
        given = {entry.name: truth[entry.name] for entry in self.entries.spec.prior if entry.name in truth}
        return truth | self.entries.draw(self.steps, rng, given), self.renewed


def _no_truth(entry: Entry, known: Collection[str]) -> Exception:
    return entry.where.error(
        f"the replicate needs `{entry.name}`, and the fit gives no posterior for it",
        suggest(
            entry.name,
            known,
            "name it as the fit does; for group effects to draw anew, give `pool.fresh` and `pool.groups`",
        ),
    )
