"""A Python callable as a script, so that it is sent to workers, fingerprinted and kept in `inputs/` like any other."""

import base64
import dis
import hashlib
import inspect
import io
import operator
import os
import random
import re
import sys
import types
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from sbccli.errors import Location, printable
from sbccli.experiment.files import PICKLE_LINE, SOURCE_LINE, SourceFile
from sbccli.experiment.imports import is_installed
from sbccli.experiment.user_code import PICKLED_CODE

_CACHED_FUNCTION = type(cache(print))
_CLASS_ID = re.compile("[0-9a-f]{32}")
# These two texts enter fingerprints, so a change in them refits every stored run of a callable.
_SCRIPT = '''\
"""sbc wrote this script for callables that it was given. Their digest is {digest}."""

import base64
import os
import pickle
import sys

{source}

def _modules():
    """This is never called. It names what the callables import, so that sbc can follow those files and versions."""
{imports}

assert sys.version_info[:2] == {python}, "these callables need the version of Python that pickled them"
{pickle_line}{folders}, "{pickled}"
# Modules come from where the caller found them, and not from beside this script.
sys.path.remove(os.path.dirname(__file__))
sys.path += [os.path.normpath(os.path.join(os.path.dirname(__file__), folder)) for folder in _PICKLED_BY_SBC[0]]
globals().update(pickle.loads(base64.b64decode(_PICKLED_BY_SBC[1])))
'''
DRAWN = "_drawn_"
# Lets one function that returns a truth with its data serve as a simulator's `prior` and `likelihood`.
IN_TWO_HALVES = f"""

def prior(rng, data):
    drawn = simulate(rng, data)
    if not isinstance(drawn, tuple) or [isinstance(part, dict) for part in drawn] != [True, True]:
        raise TypeError("a simulator that is one function must return two dicts: the truth, and the data")
    if both := drawn[0].keys() & data.keys():
        raise ValueError(f"`{{min(both)}}` is both a truth and fixed data, so the fit would see its truth; rename one")
    return drawn[0] | {{"{DRAWN}" + name: value for name, value in drawn[1].items()}}


def likelihood(rng, params, data):
    return {{name.removeprefix("{DRAWN}"): value for name, value in params.items() if name.startswith("{DRAWN}")}}
"""


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves out what belongs to this session, and notes the modules that the pickle refers to."""

    def __init__(self) -> None:
        self.stream, self.modules = io.BytesIO(), set[str]()
        super().__init__(self.stream)

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, types.CodeType):
            self.modules |= {step.argval for step in dis.get_instructions(item) if step.opname == "IMPORT_NAME"}
            return self.dispatch_table[types.CodeType](self.without_place(item))
        for module in (np.random, random):
            # Each of SciPy's distributions holds NumPy's global generator, whose state is no part of a callable.
            if item is getattr(module.random, "__self__", None):
                return operator.attrgetter("random.__self__"), (module,)
        if isinstance(item, _CACHED_FUNCTION) and item.__module__ == "__main__":
            return cache if item.cache_parameters()["maxsize"] is None else lru_cache, (item.__wrapped__,)
        reduced = super().reducer_override(item)
        if isinstance(item, types.ModuleType):
            self.modules.add(item.__name__)
        elif reduced is NotImplemented and isinstance(item, type | types.FunctionType):
            self.modules.add(item.__module__)
        elif isinstance(item, type):
            # By this random id, cloudpickle would find the caller's own class and overwrite its methods.
            arguments = tuple(None if isinstance(one, str) and _CLASS_ID.fullmatch(one) else one for one in reduced[1])
            return reduced[0], arguments, *reduced[2:]
        return reduced

    def without_place(self, code: types.CodeType) -> types.CodeType:
        return code.replace(co_filename=PICKLED_CODE, co_firstlineno=1)


class _StablePickler(_Pickler):
    """Gives the same bytes in every session for the same code and values. They are only hashed, never loaded."""

    def without_place(self, code: types.CodeType) -> types.CodeType:
        return super().without_place(code).replace(co_linetable=b"")

    def persistent_id(self, item: Any) -> Any:
        if type(item) is str:
            # A pickle tells one string that is used twice from two equal ones.
            return item.encode(errors="surrogatepass")
        if type(item) in (set, frozenset):
            return [type(item).__name__, *sorted(item, key=repr)]
        if type(item) is dict and item.keys() & {"_cloudpickle_submodules", "__package__", "__firstlineno__"}:
            # Which submodules happen to be loaded, where the calling script lies, and where a class stands in it.
            incidental = "_cloudpickle_submodules", "__file__", "__firstlineno__"
            return [pair for pair in item.items() if pair[0] not in incidental]
        return None


def script_for(callables: Mapping[str, Callable[..., Any]], path: Path, where: Location, more: str = "") -> SourceFile:
    """It defines each callable under its key, and ends with the code in `more`."""
    pickler, stable = _Pickler(), _StablePickler()
    try:
        for one in (pickler, stable):
            one.dump(dict(callables))
    except Exception as error:  # An object's own way of pickling may raise anything.
        raise where.error(
            f"this callable cannot be sent to a worker: {error}",
            "it takes along all that it refers to, so create such objects inside it",
        ) from None
    modules = sorted(name for name in stable.modules if re.fullmatch(r"(?!cloudpickle|__main__)\w+(\.\w+)*", name))
    folders = [os.path.abspath(entry) for entry in sys.path if not is_installed(Path(entry).absolute())]
    text = _SCRIPT.format(
        digest=hashlib.sha256(stable.stream.getvalue()).hexdigest(),
        source="".join(f"{SOURCE_LINE}{line}\n" for one in callables.values() for line in _source(one).splitlines()),
        imports="".join(f"    import {name}\n" for name in modules),
        python=sys.version_info[:2],
        pickle_line=PICKLE_LINE,
        folders=ascii([*(os.path.relpath(folder, path.parent) for folder in folders), *folders]),
        pickled=base64.b64encode(pickler.stream.getvalue()).decode(),
    )
    return SourceFile(path, (text + more).encode())


def _source(function: Callable[..., Any]) -> str:
    """For the reader of `inputs/` alone."""
    try:
        return printable(inspect.getsource(function))
    except OSError, TypeError:
        return ""
