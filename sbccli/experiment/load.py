"""From a path and command-line settings to an Experiment."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sbccli.errors import Location
from sbccli.experiment.data import Data
from sbccli.experiment.dataset_files import dataset_files
from sbccli.experiment.design_settings import design_spec
from sbccli.experiment.document import QUOTING_FIX, Document, KeyPath, read_yaml
from sbccli.experiment.files import MEGABYTE, SourceFile, read_file
from sbccli.experiment.fit_settings import fit_spec
from sbccli.experiment.needs import FOR_CALIBRATION, Needs
from sbccli.experiment.overrides import data_sources, with_settings
from sbccli.experiment.pool_settings import pool_spec
from sbccli.experiment.references import References
from sbccli.experiment.schema import FROM_MODEL, MAX_SIMULATIONS, ExperimentFile
from sbccli.experiment.selection import JOINT_LOG_LIK, Selection
from sbccli.experiment.spec import CODE, FILES, POSTERIOR, Arm, Experiment, Scenario, SimulatorSpec, StanSource
from sbccli.experiment.validation import validate
from sbccli.experiment.variants import arm_documents, scenario_documents
from sbccli.expressions.entry import Entry
from sbccli.expressions.expression import Expression
from sbccli.expressions.syntax import NAME

LARGEST_EXPERIMENT = 10 * MEGABYTE
DRAWS_BY_NUTS = 2000
"""The most that is drawn by default from the prior of a model, where each truth costs ten iterations."""


def read_experiment(written: Path | SourceFile, settings: Sequence[str]) -> tuple[SourceFile, Document]:
    """A SourceFile holds an experiment that was given as a dict, and so has no lines to point to."""
    file = read_file(written, Location("experiment"), LARGEST_EXPERIMENT) if isinstance(written, Path) else written
    document = read_yaml(file.text(), file.shown)
    if not isinstance(document.content, dict):
        raise Location(file.shown).error("this is not an experiment", "write the keys `model:` and `simulator:`")
    if file is written:
        document = replace(document, places=dict.fromkeys(document.places, (file.shown, None)))
    return file, with_settings(document, settings)


def first_scenario_keys(document: Document) -> ExperimentFile:
    return validate(next(scenario_documents(document, validate(document)))[1])


def load_experiment(
    written: Path | SourceFile,
    settings: Sequence[str] = (),
    needs: Needs = FOR_CALIBRATION,
    in_memory: Sequence[SourceFile] = (),
) -> Experiment:
    """`in_memory` are files that the experiment names, but that are not on the disk."""
    file, document = read_experiment(written, settings)
    keys, references = validate(document), References(document, file.path.parent, in_memory)
    loader = _Loader(
        references, needs, needs.takes_closed_form and first_scenario_keys(document).design.linear is not None
    )
    scenarios = tuple(loader.scenario(name, variant) for name, variant in scenario_documents(document, keys))
    if scenarios[0].arms:
        loader.check_settings_took_effect()
    selection = _selection(keys, document)
    if not needs.correct_model:
        selection = replace(selection, exclude=(*selection.exclude, JOINT_LOG_LIK))
    split_by = keys.split_by if needs.verdict else {}
    return Experiment(
        file=file,
        resolved=document.content,
        named_paths=references.paths,
        named_patterns=references.patterns,
        files=tuple(references.files.values()),
        places={key: document.at(key) for key in ExperimentFile.model_fields},
        scenarios=scenarios,
        n_sims=keys.n_sims if "n_sims" in keys.model_fields_set else _default_n_sims(keys, scenarios, needs),
        seed=keys.seed,
        alpha=keys.alpha,
        level=keys.level,
        bins=keys.bins,
        selection=selection,
        derived=_derived(keys, document),
        split_by={name: Expression(text, document.at("split_by", name)) for name, text in split_by.items()},
        log_lik=keys.log_lik,
        accept=None if keys.accept is None else Expression(keys.accept, document.at("accept")),
        flat_prior=tuple(keys.flat_prior),
        baseline=keys.baseline,
        mode=keys.mode,
        truth_from=keys.truth_from or keys.baseline,
        needs=needs,
    )


def _default_n_sims(keys: ExperimentFile, scenarios: Sequence[Scenario], needs: Needs) -> int:
    datasets = [len(dataset_files(one.simulator.files)) for one in scenarios if one.simulator.files]
    patterns = [arm.fit.files for one in scenarios for arm in one.arms if arm.fit.files and not needs.only_datasets]
    # The highest number, so that a gap among the fits shows as a missing fit.
    fits = [number for pattern in patterns for number in pattern.numbers.values() if number]
    if in_files := min(datasets) if datasets else max(fits, default=0):
        return min(in_files, MAX_SIMULATIONS)
    usual = needs.default_n_sims or keys.n_sims
    return min(usual, DRAWS_BY_NUTS) if scenarios[0].simulator.model else usual


class _Loader:
    def __init__(self, references: References, needs: Needs, is_closed_form: bool) -> None:
        self.references, self.needs, self.is_closed_form = references, needs, is_closed_form
        self.sources: dict[KeyPath | tuple[KeyPath, str], Data] = {}
        """Each is read once, however many scenarios share it."""
        self.in_effect: set[str] = set()

    def scenario(self, name: str, document: Document) -> Scenario:
        keys, references = validate(document), self.references.within(document, name)
        data = self.data(references)
        design = design_spec(keys.design, references)
        if self.is_closed_form:
            return Scenario(name, data, SimulatorSpec(document.at("simulator")), (), None, design)
        simulator = _simulator(keys, references, needs_data=self.needs.fits)
        if not self.needs.fits:
            return Scenario(name, data, simulator, (), None, design)
        pool = pool_spec(keys, references, self.needs)
        arms = tuple(
            self.arm(label, references.within(variant, name), data) for label, variant in arm_documents(document, keys)
        )
        return Scenario(name, data, simulator, arms, pool, design)

    def arm(self, name: str, references: References, shared: Data) -> Arm:
        document = references.document
        keys = validate(document)
        fit, data = fit_spec(keys.fit, references, keys.mode), self.data(references)
        if fit.effort == CODE and not self.needs.verdict:
            raise document.at("fit", "effort").error(
                "the code test gives no posterior, and this command needs one", "write `auto` or `exact`"
            )
        if keys.model is None and self.needs.only_datasets and not fit.python:
            fit = replace(fit, method=FILES)
        if keys.model is None and not fit.python and fit.method != FILES:
            raise document.at("model").error("this key is missing", "add `model:`")
        if fit.python and keys.model and document.origin(("model",))[0] == "arms":
            raise document.at("model").error(f"this arm is fitted by {fit.python}", "give it a `method` too")
        model = _stan_source(keys.model, keys, references, "model") if keys.model else None
        own_data = {name: where for name, where in data.places.items() if shared.places.get(name) is not where}
        self.in_effect |= {where.key for where in data.places.values() if where.file == "--set"}
        self.in_effect |= set(_keys_from_options(document))
        where = document.at("arms", name) if keys.arms else document.at("fit")
        refit_model = None if fit.python or not model else _refit_model(keys, references)
        unused_data = dict.fromkeys(keys.unused_data, document.at("unused_data"))
        return Arm(name, where, model, fit, data, own_data, refit_model, keys.allow_mismatch, unused_data)

    def data(self, references: References) -> Data:
        document, data = references.document, Data()
        written = document.content.get("data")
        for at, source in enumerate(data_sources(written)):
            key: KeyPath = ("data", at) if isinstance(written, list) else ("data",)
            origin = document.origin(key)
            # The values of list axes all count as written in the same place.
            identity = (origin, repr(source)) if origin == ("grid",) else origin
            if identity not in self.sources:
                self.sources[identity] = _data_source(source, key, references)
            added = self.sources[identity]
            if isinstance(source, dict):
                for name in added.values | added.others:
                    is_new_option = added.places[name].file == "--set" and name not in data.values | data.others
                    if is_new_option or origin[0] != "data":
                        data.overrides[name] = added.places[name]
            data.update(added)
        return data

    def check_settings_took_effect(self) -> None:
        document = self.references.document
        named = [key for source in self.sources.values() for key in source.places.values() if key.file == "--set"]
        for key in (*_keys_from_options(document), *(where.key for where in named)):
            if key not in self.in_effect and key.partition(".")[0] not in ("arms", "grid"):
                raise Location("--set", None, key).error(
                    "every arm or scenario overrides this, so it would change nothing",
                    "set it under `arms` or `grid`, as in `--set arms.NAME.draws=200` or `--set grid.N=[20]`",
                )


def _keys_from_options(document: Document) -> Iterator[str]:
    """Those settings of the model and the fit that the command line gave."""
    paths: list[KeyPath] = [("model",)] if "model" in document.content else []
    paths += [("fit", key) for key in document.content.get("fit") or {}]
    return (where.key for path in paths if (where := document.at(*path)).file == "--set")


def _stan_source(written: str, keys: ExperimentFile, references: References, *key: str) -> StanSource:
    file = references.file(written, *key)
    folders = [references.directory(folder, "include_paths", at) for at, folder in enumerate(keys.include_paths or [])]
    return StanSource(file, (*folders, file.path.parent), references.document.at(*key))


def _refit_model(keys: ExperimentFile, references: References) -> StanSource | None:
    document = references.document
    if keys.truth or not (keys.pool and keys.pool.model):
        return None
    if document.origin(("model",))[0] == "arms" and document.origin(("pool", "model"))[0] != "arms":
        raise document.at("model").error(
            "this arm has its own model, but would be refitted with the others'", "give it `pool: {model: ...}` too"
        )
    return _stan_source(keys.pool.model, keys, references, "pool", "model")


def _data_source(source: Any, key: KeyPath, references: References) -> Data:
    data, document = Data(), references.document
    if isinstance(source, str):
        data = Data.of_file(references.file(source, *key), document.at(*key))
    elif isinstance(source, dict):
        for name, raw in source.items():
            where = document.at(*key, name)
            if not re.fullmatch(NAME, name):
                raise where.error("this is not a name", "write `name: value`, with a space after the colon")
            data.set(name, raw, where)
    else:
        raise document.at(*key).error("this must be a mapping, the path of a data file, or a list of these")
    return data


def _simulator(keys: ExperimentFile, references: References, *, needs_data: bool) -> SimulatorSpec:
    section, document = keys.simulator, references.document
    where = document.at("simulator")
    if section is None:
        raise where.error(
            "this key is missing",
            "use `sbc design`" if keys.design.linear and needs_data else "add `simulator:`, or `simulator: from_model`",
        )
    covariates, prior, likelihood = (
        tuple(Entry(key, text, document.at("simulator", part, key)) for key, text in getattr(section, part).items())
        for part in ("covariates", "prior", "likelihood")
    )
    if section.from_model:
        if section.model_fields_set - {FROM_MODEL}:
            raise where.error(
                "`from_model` cannot be combined with another kind", "remove the other keys under `simulator`"
            )
        if keys.model is None:
            raise document.at("model").error("`simulator: from_model` needs this key", "add `model:`")
        return SimulatorSpec(where, model=_stan_source(keys.model, keys, references, "model"))
    if section.files:
        if section.model_fields_set - {"files"}:
            raise where.error("`files` cannot be combined with another kind", "remove the other keys under `simulator`")
        _require_prior_mode(keys, document)
        return SimulatorSpec(where, files=references.pattern(section.files, "simulator", "files"))
    if section.python:
        if section.stan or section.replicate or covariates or prior or likelihood:
            raise where.error(
                "a Python simulator cannot be combined with another kind", "remove the other keys under `simulator`"
            )
        return SimulatorSpec(where, python=references.file(section.python, "simulator", "python"))
    if sum(map(bool, (likelihood, section.stan, section.replicate))) not in (1, int(needs_data)):
        options = "`likelihood`, `replicate`, " if keys.mode == POSTERIOR else "`likelihood`, "
        raise where.error(
            f"the data must come from exactly one of {options}`python`, `stan` and `files`",
            "" if keys.model else "to look at a prior alone, use `sbc ensemble`",
        )
    stan = _stan_source(section.stan, keys, references, "simulator", "stan") if section.stan else None
    return SimulatorSpec(where, covariates, prior, likelihood, stan=stan, replicate=section.replicate)


def _require_prior_mode(keys: ExperimentFile, document: Document) -> None:
    """For datasets from files."""
    if keys.mode == POSTERIOR or keys.truth:
        raise document.at("truth" if keys.truth else "mode").error(
            "this takes the truths from a fit, but `simulator.files` has its own",
            "remove it; files that hold a truth from the posterior and the pooled data need no other key",
        )
    if keys.accept is not None:
        raise document.at("accept").error(
            "a dataset from a file cannot be drawn again", "apply the condition where the files are written"
        )


def _selection(keys: ExperimentFile, document: Document) -> Selection:
    for key, patterns in (("quantities", keys.quantities or []), ("exclude", keys.exclude)):
        for pattern in patterns:
            if pattern.count("[") != pattern.count("]") or pattern.startswith("["):
                raise document.at(key).error(
                    f"YAML split this list at a bracket or comma, leaving `{pattern}`", QUOTING_FIX
                )
    return Selection(None if keys.quantities is None else tuple(keys.quantities), tuple(keys.exclude))


def _derived(keys: ExperimentFile, document: Document) -> dict[str, Expression]:
    for name in keys.derived:
        if not re.fullmatch(NAME, name) or name == JOINT_LOG_LIK:
            raise document.at("derived", name).error("this cannot name a quantity", "use a new name, without brackets")
    return {name: Expression(text, document.at("derived", name)) for name, text in keys.derived.items()}
