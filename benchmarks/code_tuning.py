"""The code test's settings, compared on bugs that are not in the gallery: `python -m benchmarks.code_tuning`."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple
from unittest import mock

from benchmarks.harness import experiment
from benchmarks.power import Cost, cost_of, plan_of
from sbccli.experiment.fit_settings import CODE_TEST_STEPS
from sbccli.fitters import code_test

POOL = 1000
# Each changes the simulator of a correct case.
BUGS = [
    ("schools", "simulator.prior.tau=half_normal(8)"),
    ("regression", "simulator.likelihood.y=normal(alpha + 1.05 * X @ beta, sigma)"),
    ("regression", "simulator.likelihood.y=student_t(20, alpha + X @ beta, sigma)"),
    ("varying", "simulator.prior.z=normal(0.1, 1)"),
    ("varying", "simulator.likelihood.y=normal(mu + 1.3 * tau * z[group] + slope * x, sigma)"),
    ("irt", "simulator.prior.discrimination=lognormal(0.1, 0.3)"),
    ("gp", "simulator.prior.length_scale=inv_gamma(5, 8)"),
    ("glmm", "simulator.prior.tau=half_normal(2)"),
    ("banana", "simulator.prior.a=normal(0, 2)"),
]


class Settings(NamedTuple):
    steps: int = CODE_TEST_STEPS
    depth: int = code_test.MAX_TREEDEPTH
    smallest: float = code_test.SMALLEST_STEP
    largest: float = code_test.LARGEST_STEP


def cost_with(settings: Settings, bug: tuple[str, str]) -> Cost:
    plan = plan_of(experiment(bug[0]), [bug[1], "fit.effort=code", f"fit.draws={settings.steps}"])
    kernel = {"MAX_TREEDEPTH": settings.depth, "SMALLEST_STEP": settings.smallest, "LARGEST_STEP": settings.largest}
    with mock.patch.multiple(code_test, **kernel):
        return cost_of(plan, POOL)


def compare(candidates: list[Settings]) -> None:
    print(
        "| L | Depth | Step sizes | Simulations for each bug | Geometric mean of the seconds |\n|---|---|---|---|---|"
    )
    with ProcessPoolExecutor(2) as workers:
        for settings in candidates:
            costs = list(workers.map(partial(cost_with, settings), BUGS))
            cells = [settings.steps, settings.depth, f"{settings.smallest} to {settings.largest}"]
            cells.append(", ".join(f"{cost.simulations:.0f}" for cost in costs))
            print(
                f"| {' | '.join(map(str, cells))} | {geometric_mean(cost.seconds for cost in costs):.2f} |", flush=True
            )


if __name__ == "__main__":
    usual = Settings()
    compare(
        [
            usual,
            *(usual._replace(steps=steps) for steps in (usual.steps // 2, 2 * usual.steps + 1)),
            *(usual._replace(depth=usual.depth + change) for change in (-4, -2, 2)),
            *(usual._replace(smallest=factor * usual.smallest, largest=factor * usual.largest) for factor in (0.5, 2)),
        ]
    )
