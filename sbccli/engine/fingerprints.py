"""The keys under which the store files datasets and fits.

A stored run is found again only through these, so what enters them is plain values in a defined order and spelling,
never the `repr` of our own classes. tests/engine/test_fingerprints.py pins them.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sbccli.engine.codec import encode
from sbccli.experiment.data import Data
from sbccli.experiment.files import SourceFile
from sbccli.experiment.spec import Arm, Experiment, FitSpec, PoolSpec, PythonFunction, Scenario, SimulatorSpec
from sbccli.expressions.syntax import Call, Index, Name, Node, Number, Slice

# Raise one of these when a change to sbc changes what the same experiment and seed give, so that results never mix.
DATASET_REVISION = 1
FIT_REVISION = {"stan": 2, "python": 1}
# Functions whose results have changed get a new name, so that only the experiments that use them are refitted.
_ENCODED_AS = {"von_mises": "von_mises 2", "./": "/"}


def fingerprint(*content: Any) -> str:
    return hashlib.sha256(encode(content)).hexdigest()[:32]


def expression_text(item: Node | tuple[Any, ...] | str | None) -> str:
    """A syntax tree in full, so that spaces and needless brackets do not count."""
    match item:
        case Number(value):
            return f"Number(value={value})"
        case Name(name):
            return f"Name(name='{name}')"
        case Call(function, arguments, keywords):
            name = _ENCODED_AS.get(function, function)
            return (
                f"Call(function='{name}', arguments={expression_text(arguments)}, keywords={expression_text(keywords)})"
            )
        case Slice(first, last):
            return f"Slice(first={expression_text(first)}, last={expression_text(last)})"
        case Index(target, indices):
            return f"Index(target={expression_text(target)}, indices={expression_text(indices)})"
        case (only,):
            return f"({expression_text(only)},)"
        case tuple():
            return f"({', '.join(map(expression_text, item))})"
        case str():
            return f"'{item}'"
    return "None"


def data_content(data: Data) -> list[object]:
    # What is not numbers is made of Python's own strings, lists and dicts.
    labels = sorted([name, repr(raw)] for name, raw in data.labels.items())
    return [sorted(data.values.items(), key=lambda item: item[0]), labels]


def entries_content(spec: SimulatorSpec) -> list[object]:
    sections = [([], (*spec.covariates, *spec.prior)), (["likelihood"], spec.likelihood)]
    return [
        [*mark, entry.name, expression_text(entry.shape), expression_text(entry.tree)]
        for mark, entries in sections
        for entry in entries
    ]


def prior_datasets(experiment: Experiment, scenario: Scenario, versions: Mapping[str, str], code: list[str]) -> str:
    """`code` identifies a Python or Stan simulator."""
    return fingerprint(
        [DATASET_REVISION, versions["numpy"], versions["scipy"], experiment.seed, scenario.name],
        *data_content(scenario.data),
        [*entries_content(scenario.simulator), *code],
        expression_text(experiment.accept.tree) if experiment.accept else None,
    )


def posterior_datasets(
    simulator: str,
    scenario: Scenario,
    pool: PoolSpec,
    arm: Arm,
    *,
    base_fits: list[object],
    programs: list[str | None],
    modules: Sequence[SourceFile],
    recomputed: tuple[str, ...],
) -> str:
    """`arm` supplies the truths. `programs` are the digests of the one that replicates and the one that refits."""
    pooling = [
        pool.stacked,
        list(pool.sizes),
        pool.renamed,
        pool.groups,
        sorted(pool.fresh),
        scenario.simulator.replicate,
    ]
    return fingerprint(
        simulator,
        [arm.name, base_fits, data_content(arm.data) if arm.own_data else None],
        programs,
        [pooling, python_code(pool.python, modules) if pool.python else [], recomputed, pool.replaces],
    )


def python_code(function: PythonFunction, modules: Sequence[SourceFile]) -> list[str]:
    return [function.name, function.file.digest, *(file.digest for file in modules)]


def stan_code(digest: str, fit: FitSpec, cmdstan: str) -> list[object]:
    return [digest, cmdstan, fit.method, fit.effort, fit.draws, fit.inits, sorted(fit.options.items())]


@dataclass(frozen=True)
class FitIdentity:
    """All that an arm's fits depend on, besides their datasets."""

    arm: Arm
    content: list[object]
    simulator_modules: Sequence[SourceFile]

    def on(self, datasets: str) -> str:
        arm = self.arm
        revision = FIT_REVISION["python" if arm.fit.python else "stan"]
        data = fingerprint(datasets, data_content(arm.data)) if arm.own_data else datasets
        own = fingerprint(revision, data, arm.name, *self.content)
        return fingerprint(own, [file.digest for file in self.simulator_modules])
