"""What a reading needs of an experiment. Lower layers go by this, and never by the name of a command."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Needs:
    fits: bool = True
    verdict: bool = False
    """Then `split_by` applies, and a mismatch of the densities is a failure."""
    correct_model: bool = True
    """Otherwise the simulator may differ from the model, and may hold truths fixed."""
    takes_closed_form: bool = False
    """Whether `design.linear` may stand in for the simulator and the fits."""
    only_datasets: bool = False
    """They are written for a fitter elsewhere, so its files do not exist yet, and need not be named."""
    default_n_sims: int | None = None
    truths_for_a_model: tuple[str, str] = ("mode", "prior")
    """The key and value that say where the truths come from, if only a model and its data are given."""


FOR_CALIBRATION = Needs(verdict=True, truths_for_a_model=("mode", "posterior"))
