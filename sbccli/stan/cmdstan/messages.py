"""What went wrong, from CmdStan's console."""

import re
import signal

from sbccli.stan.cmdstan.process import Finished
from sbccli.stan.code import Code
from sbccli.stan.failures import LONGEST_MESSAGE, StanError

_PLACE = re.compile(r"\(in 'model.stan', line ([0-9]+), column ([0-9]+)[^()]*\)")
_REASON = re.compile(
    r"Exception: |^stan::variational::|Log probability evaluates to|Gradient evaluated at the initial value is not"
)
_CONSTRUCTOR = "sbc_model_namespace::sbc_model: "
_IN_DATA = re.compile(rf"stage=data initialization|{_CONSTRUCTOR}|rror in JSON parsing")


def with_users_lines(console: str, code: Code) -> str:
    """The executable is built from `code.text`, whose lines are not the user's."""
    return _PLACE.sub(lambda place: code.token_at(int(place[1]), int(place[2])).place, console)


def stan_reasons(console: str) -> list[str]:
    """Stan's complaints, in order."""
    lines = (line.strip() for line in console.splitlines() if _REASON.search(line))
    return [line.replace("Exception: ", "")[:LONGEST_MESSAGE] for line in lines]


def failure_of(finished: Finished) -> StanError:
    if finished.code < 0:
        return StanError(f"Stan was stopped by a signal: {signal.strsignal(-finished.code)}", crashed=True)
    reasons = stan_reasons(finished.console)
    if "Initialization failed" in finished.console:
        return StanError("Initialization failed" + (f": {reasons[0]}" if reasons else ""))
    last_message = " ".join(finished.console.strip().rpartition("\n\n")[2].split())
    message = reasons[-1] if reasons else last_message[-LONGEST_MESSAGE:] or f"Stan exited with code {finished.code}"
    return StanError(message.replace(_CONSTRUCTOR, ""), in_data=bool(_IN_DATA.search(message)))
