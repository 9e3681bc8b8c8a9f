"""The keys under which the store files datasets and fits.

A stored run is found again only through these, so what enters them is plain values in a defined order and spelling,
never the `repr` of our own classes. tests/store/test_fingerprints.py pins them.
"""

import hashlib
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sbccli.experiment.data import Data
from sbccli.experiment.files import SourceFile
from sbccli.experiment.spec import FILES, Arm, Experiment, FitSpec, PythonFunction, Scenario, SimulatorSpec
from sbccli.expressions.syntax import Call, Index, Name, Node, Number, Slice
from sbccli.stan.program import Program
from sbccli.store.codec import encode
from sbccli.store.record import Basis
from sbccli.values import Values

# Raise one of these when a change to sbc changes what the same experiment and seed give, so that results never mix.
DATASET_REVISION = 1
FIT_REVISION = {"stan": 3, "python": 1}
# Functions whose results have changed get a new name, so that only the experiments that use them are refitted.
_ENCODED_AS = {"von_mises": "von_mises 2", "./": "/"}


class Keys(NamedTuple):
    """The fingerprint of some datasets, and the one that they had in a store of format 2."""

    current: str
    former: str | None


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
    simulator: str | None,
    scenario: Scenario,
    arm: Arm,
    *,
    base_fits: list[object],
    programs: Sequence[object],
    modules: Sequence[SourceFile],
    recomputed: tuple[str, ...],
) -> str:
    pool = scenario.pool
    assert pool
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


def simulator_keys(
    experiment: Experiment,
    scenario: Scenario,
    versions: Mapping[str, str],
    modules: Sequence[SourceFile],
    program: Program | None,
) -> Keys:
    spec = scenario.simulator
    code = former_code = [file.digest for file in (spec.python, *modules)] if spec.python else []
    if spec.files:
        # What the files hold decides among the versions of this key, so that a new file refits no other.
        code = former_code = [FILES]
    if program:
        # In format 2, a Stan program's comments counted, and CmdStan was the only engine.
        code, former_code = _stan_program(program), [program.text_digest, program.engine.version]
    return Keys(*(prior_datasets(experiment, scenario, versions, each) for each in (code, former_code)))


def replicate_keys(
    simulator: Keys,
    scenario: Scenario,
    arm: Arm,
    base_fits: list[object],
    *,
    replicating: Program | None,
    refitting: Program | None,
    modules: Sequence[SourceFile],
    recomputed: tuple[str, ...],
) -> Keys:
    """`arm` supplies the truths, and `base_fits` identifies its code and settings."""
    key = partial(posterior_datasets, scenario=scenario, arm=arm, modules=modules, recomputed=recomputed)
    revision = FIT_REVISION["python" if arm.fit.python else "stan"]
    programs = [_stan_program(program) if program else None for program in (replicating, refitting)]
    current = key(simulator.current, base_fits=[revision, *base_fits], programs=programs)
    # In format 2 a model was built with stanc's optimiser, and base fits had no revision.
    if not arm.fit.python or scenario.simulator.replicate or revision != 1:
        return Keys(current, None)
    former_programs = [replicating.text_digest if replicating else None, None]
    return Keys(current, key(simulator.former, base_fits=base_fits, programs=former_programs))


def derived_keys(
    simulator: Keys, arm: Arm, base_fits: list[object], programs: Sequence[Program], settings: list[object]
) -> Keys:
    """For `simulator: from_model`. `arm` supplies the truths, and `base_fits` identifies its code and settings."""
    truths = [FIT_REVISION["stan"], arm.name, base_fits, data_content(arm.data) if arm.own_data else None]
    return Keys(fingerprint(simulator.current, truths, list(map(_stan_program, programs)), settings), None)


def first_fit_key(code: list[object], data: Values, settings: list[object]) -> str:
    """For the cache of base fits. `code` identifies a Stan program and how it is fitted."""
    return fingerprint(
        FIT_REVISION["stan"], np.__version__, code, sorted(data.items(), key=lambda item: item[0]), settings
    )


def code_test_key(fits: str, steps: int) -> str:
    """For the code test of the model and datasets of these fits."""
    return fingerprint("code test", fits, steps)


def python_code(function: PythonFunction, modules: Sequence[SourceFile]) -> list[str]:
    return [function.name, function.file.digest, *(file.digest for file in modules)]


def python_fits(arm: Arm, code: list[str], versions: Mapping[str, str], kept: list[object]) -> list[object]:
    """`kept` says what is stored of each of the fitter's posteriors."""
    content: list[object] = [code, dict(versions), arm.fit.draws, kept]
    return [*content, sorted(arm.unused_data)] if arm.unused_data else content


def stan_fits(
    arm: Arm, code: list[object], log_lik: str, summed: str | None, generated: Collection[str]
) -> list[object]:
    """`log_lik` is the source of `joint_log_lik`, and `summed` the model's variable if it is that source."""
    return [*code, log_lik, summed, sorted(generated), sorted(arm.unused_data)]


def file_fits(arm: Arm, names: Collection[str], log_lik: str, program: Program | None) -> list[object]:
    """`names` are read from the files, and `log_lik` is the source of `joint_log_lik`."""
    return [FILES, arm.fit.draws, sorted(names), log_lik, program and _stan_program(program), sorted(arm.unused_data)]


def stan_code(program: Program, fit: FitSpec) -> list[object]:
    return [*_stan_program(program), fit.method, fit.effort, fit.draws, fit.inits, sorted(fit.options.items())]


def _stan_program(program: Program) -> list[str]:
    return [program.digest, program.engine.name, program.engine.version]


def basis_of(experiment: Experiment, folder: Path) -> Basis:
    # A Stan file counts through the fingerprints of its fits, which its comments do not change.
    files = [file for file in (experiment.file, *experiment.files) if file.path.suffix != ".stan"]
    accept = expression_text(experiment.accept.tree) if experiment.accept else None
    simulators = {}
    for scenario in experiment.scenarios:
        spec = scenario.simulator
        code = [
            file.digest for file in (spec.python, spec.stan and spec.stan.file, spec.model and spec.model.file) if file
        ]
        if spec.entries or code:
            simulators[scenario.name] = fingerprint(entries_content(spec), code, accept, experiment.seed)
    return {
        "files": {os.path.relpath(file.path, folder): file.digest for file in files},
        "data": {scenario.name: fingerprint(data_content(scenario.data)) for scenario in experiment.scenarios},
        "simulators": simulators,
    }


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
