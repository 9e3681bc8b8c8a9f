"""An experiment as Python code gives it, in the terms of files and `--set`, so that one loader reads both."""

import itertools
import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sbccli.api.arguments import UNNAMED, Names, as_names
from sbccli.api.callables import IN_TWO_HALVES, script_for
from sbccli.api.templates import keys_for_model
from sbccli.errors import InputError, Location, require_known
from sbccli.experiment.document import write_yaml
from sbccli.experiment.files import SourceFile, read_file
from sbccli.experiment.load import load_experiment
from sbccli.experiment.needs import Needs
from sbccli.experiment.overrides import data_sources
from sbccli.experiment.spec import Experiment
from sbccli.expressions.syntax import NAME
from sbccli.simulators.python_simulator import SIGNATURES

# A longer array goes to a JSON file, which is read and written many times faster than YAML.
MAX_INLINE_CHARACTERS = 10_000


class GivenExperiment:
    def __init__(self, experiment: Path | Mapping[str, Any], data: Any) -> None:
        self.settings: list[str] = []
        self.in_memory: list[SourceFile] = []
        self.booleans: list[tuple[str, ...]] = []
        self.has_one_function_simulator = False
        self.written: Path | SourceFile
        if isinstance(experiment, Mapping):
            self.written = SourceFile(Path(UNNAMED).absolute(), write_yaml(self._content(experiment)).encode())
        else:
            self.written = experiment
        self.keys_of_model: dict[str, object] = {}
        if isinstance(experiment, Path) and experiment.suffix.lower() == ".stan":
            self.keys_of_model, data = keys_for_model(experiment, self._data_file(data)), None
        elif isinstance(data, str | os.PathLike):
            raise Location("--data").error(
                "this goes with a Stan program", "name the file under `data:` in the experiment"
            )
        if data is not None:
            for name, value in self._data_mapping(data).items():
                if not re.fullmatch(NAME, name):
                    raise _at(("data", name)).error("this is not a valid name", "use letters, digits and `_`")
                self.change({f"data.{name}": value})

    def _data_file(self, data: Any) -> SourceFile | None:
        if isinstance(data, str | os.PathLike):
            return read_file(Path(data), Location("--data"))
        return None if data is None else self._json_file(self._data_mapping(data))

    def written_for(self, needs: Needs) -> Path | SourceFile:
        """A Stan program stands for the experiment that derives its simulator."""
        if not self.keys_of_model:
            return self.written
        content = dict([needs.truths_for_a_model]) | self.keys_of_model
        return SourceFile(Path(str(self.keys_of_model["model"])), write_yaml(content).encode())

    def change(self, settings: Mapping[str, Any] | Names) -> None:
        """By dotted key, or as `KEY=VALUE` texts."""
        if isinstance(settings, Mapping):
            for key, value in settings.items():
                self.settings.append(f"{key}={write_yaml(self._plain(value, tuple(key.split('.'))))}")
        else:
            self.settings += as_names(settings)

    def load(self, needs: Needs) -> Experiment:
        experiment = load_experiment(self.written_for(needs), self.settings, needs, self.in_memory)
        if self.booleans and any(file.path.suffix == ".py" for file in experiment.files):
            raise _at(self.booleans[0]).error(
                "Python code would get these booleans as 0 and 1, which index an array in another way",
                "give them with `.astype(int)`, and select with `== 1`",
            )
        if self.has_one_function_simulator and experiment.scenarios[0].pool:
            raise experiment.places["simulator"].error(
                "one function cannot simulate data at a truth from the posterior",
                'give it as {"likelihood": function(rng, params, data)}',
            )
        return experiment

    def _content(self, experiment: Mapping[str, Any]) -> dict[str, Any]:
        content, sources = self._plain(experiment, ()), []
        for source in data_sources(content.get("data")):
            sources.append(source)
            if isinstance(source, dict):
                # As in a table, a file may have names that are not valid in an expression.
                apart = [
                    name
                    for name in source
                    if len(json.dumps(source[name])) > MAX_INLINE_CHARACTERS or not re.fullmatch(NAME, name)
                ]
                if apart:
                    sources.append(self._json_file({name: source.pop(name) for name in apart}).path.name)
        return content | {"data": sources} if len(sources) > 1 else content

    def _data_mapping(self, data: Any) -> dict[str, Any]:
        if not isinstance(plain := self._plain(data, ("data",)), dict):
            raise InputError(f"`data` must be a dict or a DataFrame, not {type(data).__name__}")
        return plain

    def _plain(self, value: Any, key: tuple[str, ...]) -> Any:
        """What YAML can hold."""
        is_data = "data" in key
        if key[-1:] == ("simulator",) and not is_data and (script := self._simulator(value, key)):
            return {"python": script}
        if callable(value) and not is_data:
            return self._function(value, key)
        if isinstance(value, Mapping) or (hasattr(value, "columns") and key[-1] == "data"):
            names = value if isinstance(value, Mapping) else value.columns
            return {str(name): self._plain(value[name], (*key, str(name))) for name in names}
        if isinstance(value, tuple) and is_data and key[-1] != "data":
            return {str(slot): self._plain(part, key) for slot, part in enumerate(value, 1)}
        if isinstance(value, list | tuple | range):
            if is_data and any(isinstance(item, bool | np.bool_) for item in value):
                self.booleans.append(key)
            return [self._plain(item, key) for item in value]
        if hasattr(value, "__array__"):
            array = np.asarray(value)
            if array.dtype.kind in "mM" or (isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value)):
                raise _at(key).error("dates, times and masked values cannot be used", "convert them to plain numbers")
            return array.tolist() if array.dtype.kind in "iuf" else self._plain(array.tolist(), key)
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if value is None or type(value) in (bool, int, float, str):
            return value
        fix = 'write a distribution as text, as in "normal(0, 1)"' if "simulator" in key else "give numbers or arrays"
        raise _at(key).error(f"a value of type {type(value).__name__} cannot be used here", fix)

    def _simulator(self, value: Any, key: tuple[str, ...]) -> str | None:
        """The path of its script, if it is made of callables."""
        if isinstance(value, Mapping) and value.keys() == {"python"}:
            value = value["python"]
        if callable(value):
            self.has_one_function_simulator = True
            return self._script({"simulate": value}, key, IN_TWO_HALVES)
        if not isinstance(value, Mapping) or not any(map(callable, value.values())):
            return None
        for name, function in value.items():
            require_known(name, [*SIGNATURES, "log_lik"], "function of a simulator called", _at(key))
            if not callable(function):
                raise _at((*key, name)).error("a simulator's parts must be all functions or all expressions")
        return self._script(value, key)

    def _function(self, function: Callable[..., Any], key: tuple[str, ...]) -> Any:
        if key[-1] == "fit" or key[-2:-1] == ("arms",):
            return {"python": self._function(function, (*key, "python"))}
        if key[-1] != "python":
            fix = "it can be the value of `simulator`, `fit`, `python`, or a name under `arms`"
            raise _at(key).error("a callable cannot be used here", fix)
        name = getattr(function, "__name__", "")
        name = name if name.isidentifier() else "function"
        return f"{self._script({name: function}, key[:-1])}:{name}"

    def _script(self, callables: Mapping[str, Any], key: tuple[str, ...], more: str = "") -> str:
        self.in_memory.append(script_for(callables, self._new_path("_".join(key), ".py"), _at(key), more))
        return str(self.in_memory[-1].path)

    def _json_file(self, data: dict[str, Any]) -> SourceFile:
        self.in_memory.append(SourceFile(self._new_path("data", ".json"), json.dumps(data).encode()))
        return self.in_memory[-1]

    def _new_path(self, name: str, suffix: str) -> Path:
        stem = "sbc_" + re.sub(r"\W", "_", name)[:100]
        paths = (
            Path(f"{stem}_{count}{suffix}" if count > 1 else stem + suffix).absolute() for count in itertools.count(1)
        )
        return next(path for path in paths if all(path != file.path for file in self.in_memory))


def _at(key: tuple[str, ...]) -> Location:
    return Location(UNNAMED, None, ".".join(key))
