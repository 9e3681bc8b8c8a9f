"""Which variables the fits in files have. The first few must not decide that for all."""

from collections import defaultdict
from contextlib import suppress

from sbccli.errors import InputError
from sbccli.fitters.files.columns import model_variables
from sbccli.fitters.files.draws_file import top_of
from sbccli.fitters.files.fitter import FileFitter
from sbccli.fitters.files.own_data import require_own_name
from sbccli.runner.datasets import Dataset, Source
from sbccli.values import shapes_of

MAX_TRIES = 50


def usual_variables(fitter: FileFitter, source: Source) -> tuple[frozenset[str], list[int], set[str]]:
    """The variables with a truth that most fits have, those fits, and the variables of any fit.

    It reads the top of every file, and so also refuses one that names another simulation's data.
    """
    by_header = defaultdict(list)
    for sim, paths in fitter.paths.items():
        with suppress(OSError):
            settings, header = top_of(paths[0])
            require_own_name(paths[0], settings.get("file", ""), sim, fitter.sims_by_data_file)
            by_header[hash(header)].append(sim)
    kinds = []
    for sims in by_header.values():
        for sim in sims[:MAX_TRIES]:
            with suppress(InputError):
                kinds.append((sims, set(model_variables(fitter.files_of(sim)[0].columns)), source.draw(sim)))
                break
    anywhere = {name for _, names, _ in kinds for name in names}
    by_variables: dict[frozenset[str], list[int]] = defaultdict(list)
    for sims, names, dataset in kinds:
        # A variable without cells has no columns.
        by_variables[frozenset((names | (without_cells(dataset) & anywhere)) & dataset.values.keys())] += sims
    usual = max(by_variables, key=lambda names: (len(by_variables[names]), len(names)), default=frozenset())
    return usual, sorted(by_variables[usual] or fitter.paths), anywhere


def without_cells(dataset: Dataset) -> set[str]:
    return {name for name, shape in shapes_of(dataset.values).items() if 0 in shape}
