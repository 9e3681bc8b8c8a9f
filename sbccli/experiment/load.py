"""From a path and command-line settings to an Experiment."""

import re
from collections.abc import Sequence
from pathlib import Path

from sbccli.errors import Location
from sbccli.experiment.data import Data, read_data_file
from sbccli.experiment.document import QUOTING_FIX, Document, read_yaml
from sbccli.experiment.files import MEGABYTE, read_file
from sbccli.experiment.fit_settings import fit_spec
from sbccli.experiment.overrides import data_sources, with_settings
from sbccli.experiment.references import References
from sbccli.experiment.schema import ExperimentFile, validate
from sbccli.experiment.selection import JOINT_LOG_LIK, Selection
from sbccli.experiment.spec import DEFAULT, Arm, Experiment, Scenario, SimulatorSpec, StanSource
from sbccli.expressions.entry import Entry
from sbccli.expressions.expression import Expression
from sbccli.expressions.syntax import NAME

LARGEST_EXPERIMENT = 10 * MEGABYTE


def load_experiment(path: Path, settings: Sequence[str] = ()) -> Experiment:
    file = read_file(path, Location("experiment"), LARGEST_EXPERIMENT)
    if file.path.suffix == ".stan":
        raise Location(file.shown).error("this is a Stan program", "give the YAML file that names it under `model:`")
    document = read_yaml(file.text(), file.shown)
    if not isinstance(document.content, dict):
        raise Location(file.shown).error(
            "this is no experiment", "write `model:` and `simulator:` keys, as in the README"
        )
    document = with_settings(document, settings)
    keys = validate(document)
    references = References(document, file.path.parent)
    arm = Arm(DEFAULT, _stan_source(keys.model, keys, references, "model"), fit_spec(keys.fit, references))
    scenario = Scenario(DEFAULT, _data(keys, references), _simulator(keys, references), (arm,))
    return Experiment(
        file=file,
        resolved=document.content,
        named_paths=references.paths,
        files=tuple(references.files.values()),
        places={key: document.at(key) for key in ExperimentFile.model_fields},
        scenarios=(scenario,),
        n_sims=keys.n_sims,
        seed=keys.seed,
        alpha=keys.alpha,
        level=keys.level,
        bins=keys.bins,
        selection=_selection(keys, document),
        derived=_derived(keys, document),
        log_lik=keys.log_lik,
        accept=None if keys.accept is None else Expression(keys.accept, document.at("accept")),
        flat_prior=tuple(keys.flat_prior),
    )


def _stan_source(written: str, keys: ExperimentFile, references: References, *key: str) -> StanSource:
    file = references.file(written, *key)
    folders = [references.directory(folder, "include_paths", at) for at, folder in enumerate(keys.include_paths or [])]
    return StanSource(file, (*folders, file.path.parent), references.document.at(*key))


def _data(keys: ExperimentFile, references: References) -> Data:
    data, document = Data(), references.document
    for at, source in enumerate(data_sources(keys.data)):
        key: tuple[str | int, ...] = ("data", at) if isinstance(keys.data, list) else ("data",)
        if isinstance(source, str):
            file = references.file(source, *key)
            for name, raw in read_data_file(file, document.at(*key)).items():
                data.set(name, raw, Location(file.shown, None, name))
        elif isinstance(source, dict):
            for name, raw in source.items():
                where = document.at(*key, name)
                if not re.fullmatch(NAME, name):
                    raise where.error("this is not a name", "write `name: value`, with a space after the colon")
                if where.file == "--set" and raw is not None and name not in data.values | data.others:
                    data.added_by_options[name] = where
                data.set(name, raw, where)
        else:
            raise document.at(*key).error("this must be a mapping, a .json or .csv path, or a list of these")
    return data


def _simulator(keys: ExperimentFile, references: References) -> SimulatorSpec:
    section, document = keys.simulator, references.document
    where = document.at("simulator")
    covariates, prior, likelihood = (
        tuple(Entry(key, text, document.at("simulator", part, key)) for key, text in getattr(section, part).items())
        for part in ("covariates", "prior", "likelihood")
    )
    if section.python:
        if section.stan or covariates or prior or likelihood:
            raise where.error("a Python simulator stands alone", "remove the other keys under `simulator`")
        return SimulatorSpec(where, python=references.file(section.python, "simulator", "python"))
    if bool(section.stan) == bool(likelihood):
        raise where.error("the data must come from exactly one of `likelihood`, `python` and `stan`")
    stan = _stan_source(section.stan, keys, references, "simulator", "stan") if section.stan else None
    return SimulatorSpec(where, covariates, prior, likelihood, stan=stan)


def _selection(keys: ExperimentFile, document: Document) -> Selection:
    for key, patterns in (("quantities", keys.quantities or []), ("exclude", keys.exclude)):
        for pattern in patterns:
            if pattern.count("[") != pattern.count("]") or pattern.startswith("["):
                raise document.at(key).error(f"YAML has left `{pattern}` here", QUOTING_FIX)
    return Selection(None if keys.quantities is None else tuple(keys.quantities), tuple(keys.exclude))


def _derived(keys: ExperimentFile, document: Document) -> dict[str, Expression]:
    for name in keys.derived:
        if not re.fullmatch(NAME, name) or name == JOINT_LOG_LIK:
            raise document.at("derived", name).error("this cannot name a quantity", "use a new name, without brackets")
    return {name: Expression(text, document.at("derived", name)) for name, text in keys.derived.items()}
