"""Whether a user's draws come from the model that was calibrated. Another model's would get the wrong factors."""

import re
from pathlib import Path

from sbccli.errors import Location, listing
from sbccli.experiment.selection import JOINT_LOG_LIK
from sbccli.experiment.table_layout import NUMBER, standard
from sbccli.fitters.files.draws_file import DrawsFile
from sbccli.store.record import ArmRecord

# What Stan, R's posterior, ArviZ and spreadsheets add to a table of draws.
_BOOKKEEPING = re.compile(r".*__|\..*|(chain|draw|iter|iteration|sample|index|id|row|lp|X|Unnamed)?", re.IGNORECASE)
# sbc's own executables have this name.
_OUR_BUILD = "sbc"


def require_same_model(draws: DrawsFile, arm: ArmRecord) -> None:
    if evidence := _other_variables(draws, arm) or _other_name(draws, arm):
        raise Location(draws.file.shown).error(
            f"these draws seem to come from another model than {arm.own_model or arm.model}: {evidence}",
            "calibrate the model that made them; if it is the same model after all, add --same-model",
        )


def _variable(cell: str) -> str:
    return re.sub(r"(?<=\w)[\[.:].*", "", cell)


def _other_variables(draws: DrawsFile, arm: ArmRecord) -> str:
    scored = [_variable(cell) for cell in arm.quantities if cell != JOINT_LOG_LIK]
    known = arm.outputs or list(dict.fromkeys([*scored, *(arm.supports or {}), *arm.without_truth]))
    names = dict.fromkeys(map(_variable, draws.cells))
    (first_draw,) = draws.rows(draws.draw_lines[:1])
    labels = {
        name
        for name, cell in zip(draws.cells, first_draw, strict=True)
        if not NUMBER.fullmatch(standard(cell.strip(), True))
    }
    unknown = [name for name in names if name not in (*known, *labels) and not _BOOKKEEPING.fullmatch(name)]
    missing = [name for name in known if name in scored and name not in names]
    if not arm.outputs:
        # Only part of the model's variables are known, and a table may hold only part of them.
        return f"it has {listing(unknown)} and lacks {listing(missing)}" if unknown and missing else ""
    if unknown:
        return f"it has {listing(unknown)}, which that model does not"
    if draws.method is None:
        return ""
    if missing:
        return f"it lacks {listing(missing)}"
    if [name for name in names if name in known] != [name for name in known if name in names]:
        return "its variables come in another order, as in another parameterisation"
    return ""


def _other_name(draws: DrawsFile, arm: ArmRecord) -> str:
    """CmdStan notes the name of the program's file, spelt as a C++ name."""
    name = draws.settings.get("model", "").removesuffix("_model")
    ours = Path(arm.own_model or arm.model).stem
    if not (arm.is_stan or arm.own_model) or name in ("", _OUR_BUILD):
        return ""
    # stanc turns a hyphen into an underscore, and any other odd character into `x` and its code.
    pattern = re.sub(r"[^A-Za-z0-9]", "(_|(x[0-9]+)+)", ours)
    return "" if re.fullmatch(f"_?{pattern}", name) else f"CmdStan calls it `{name}`"
