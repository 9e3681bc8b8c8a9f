"""Which fitter a Stan arm's settings stand for."""

from sbccli.experiment.spec import CODE, FitSpec
from sbccli.fitters.code_test import CodeTest
from sbccli.fitters.nuts import Nuts
from sbccli.fitters.stan_fitter import Approximation, StanFitter
from sbccli.stan.program import Program


def stan_fitter(program: Program, spec: FitSpec) -> StanFitter:
    if spec.method != "nuts":
        return Approximation(program, spec)
    return (CodeTest if spec.effort == CODE else Nuts)(program, spec)
