"""Stan code that draws from a user's own density by inversion, and says how far that density can be trusted.

It sets `drawn`, to NaN if it fails, and `total` to a number that is 1 for a proper density. It never rejects, since
stanli would then take the whole program for one that it cannot run.
"""

import textwrap
from typing import NamedTuple

from sbccli.stan.derivation.densities import StanDensity
from sbccli.stan.syntax.printing import show
from sbccli.stan.syntax.tree import Expr, named

MAX_TERMS = 100_000
NEARLY_ALL = 1 - 1e-9


class DrawNames(NamedTuple):
    drawn: str
    total: str
    share: str
    first: str
    low: str
    high: str
    step: str


def by_summation(density: StanDensity, names: DrawNames, lowest: str, least_share: str) -> str:
    """It never asks for a value past the last possible one, at which the user's function might fail.

    `total` is the sum so far, which must end at 1 if `least_share` is nearly 1. It then includes the observed value.
    """
    drawn, total, share, value, _, _, term = names
    return textwrap.dedent(f"""\
        real {share} = fmax(uniform_rng(0, {NEARLY_ALL}), {least_share});
        int {value} = {lowest} - 1;
        real {term} = 1;
        while (({total} < {share} && ({term} > 0 || {total} < 1e-3) && {value} < {lowest} + {MAX_TERMS})
               || ({least_share} > 0 && {value} < {show(density.outcome.expression.grouped)})) {{
          {value} += 1;
          {term} = exp({show(density.of(named(value)))});
          {total} += {term};
        }}
        {drawn} = {total} >= {share} ? {value} : not_a_number();""")


def by_bisection(density: StanDensity, names: DrawNames, lowest: str) -> str:
    """Of its `_lcdf`, among the positive numbers if `lowest` is 0.

    `total` is the slope of the distribution function at the draw, over the density there.
    """
    drawn, total, share, first, low, high, step = names

    def cdf(value: str) -> str:
        return (
            f"exp({show(Expr('call', f'{density.call.distribution}_lcdf', (named(value), *density.call.parts[1:])))})"
        )

    return textwrap.dedent(f"""\
        real {share} = uniform_rng(1 - {NEARLY_ALL}, {NEARLY_ALL});
        real {low} = {show(density.outcome.expression)};
        real {high} = {low};
        real {step} = {low} == 0 ? 1 : 0.1 * abs({low});
        real {first} = {lowest} == 0 ? {cdf(f"1e-30 * {low}")} : 0;
        while ({cdf(low)} > {share} && {step} < 1e100) {{
          {low} = {lowest} < 0 ? {low} - {step} : {low} / 2;
          {step} *= 2;
        }}
        {step} = {high} == 0 ? 1 : 0.1 * abs({high});
        while ({cdf(high)} < {share} && {step} < 1e100) {{
          {high} += {step};
          {step} *= 2;
        }}
        {step} = 1e-13 * ({high} - {low});
        {drawn} = ({low} + {high}) / 2;
        while ({high} - {low} > {step} && {drawn} > {low} && {drawn} < {high}) {{
          if ({cdf(drawn)} < {share}) {low} = {drawn}; else {high} = {drawn};
          {drawn} = ({low} + {high}) / 2;
        }}
        {step} = 1e-4 * fmin({share}, 1 - {share}) / exp({show(density.of(named(drawn)))});
        {total} = ({cdf(f"{drawn} + {step}")} - {cdf(f"{drawn} - {step}")}) / (2e-4 * fmin({share}, 1 - {share}));
        if (!({first} < 1e-9 && abs({cdf(drawn)} - {share}) < 1e-6 && abs({total} - 1) < 0.05)) {{
          {drawn} = not_a_number();
        }}""")
