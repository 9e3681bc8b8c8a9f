"""Settings of the fit that only the model with its data can judge."""

from sbccli.checks.model import ModelEvaluator
from sbccli.errors import Location, listing, suggest
from sbccli.experiment.spec import FitSpec
from sbccli.runner.datasets import Dataset
from sbccli.stan.failures import StanError


def check_fit_settings(fit: FitSpec, evaluator: ModelEvaluator, dataset: Dataset, where: Location) -> None:
    program, inits = evaluator.program, fit.inits if isinstance(fit.inits, dict) else {}
    for name in inits:
        # A saved draw also holds what is computed from the parameters, which Stan ignores.
        if name not in program.interface.outputs and not name.endswith("__"):
            parameters = program.interface.parameters
            raise where.error(
                f"`inits` has `{name}`, which {program.name} does not declare",
                suggest(name, parameters, f"its parameters are {listing(parameters)}"),
            )
    if fit.method != "nuts" and not program.interface.parameters:
        raise where.error(f"{program.name} has no parameters, so there is nothing for `{fit.method}` to approximate")
    if not inits and "inv_metric" not in fit.options:
        return
    options = {key: fit.options[key] for key in ("metric", "inv_metric") if key in fit.options}
    try:
        with evaluator.session(dataset) as session:
            session.sample(options | {"iter_warmup": 0, "iter_sampling": 1, "adapt_engaged": False}, {1: inits or 2})
    except StanError as error:
        for key, signs in (("inv_metric", ["metric"]), ("inits", ["stage=parameter initialization", "_free"])):
            if any(sign in str(error) for sign in signs):
                raise where.error(f"{program.name} cannot use `{key}`: {error}") from None
