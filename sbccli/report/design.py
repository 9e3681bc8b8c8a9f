"""The tables, words and plots of `sbc design`."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sbccli.analysis.advice import by_text
from sbccli.analysis.assessment import Assessment, Verdict
from sbccli.analysis.design import LEAST_CONTRACTION, Decision, Design, Resolution, Variant
from sbccli.analysis.tables import Columns, Table, fits_table, table_of
from sbccli.errors import listing
from sbccli.report.answers import (
    Answer,
    about_fits,
    beyond_ranges,
    distributions,
    first_of,
    labeller,
    number,
    ranges,
    share,
    sheet,
)
from sbccli.report.figures import MOST_POINTS, Figure, Panels
from sbccli.report.narrative import Narrative
from sbccli.report.panels import MOST_PANELS, columns_for, wrapped
from sbccli.report.sheets import Sheet
from sbccli.report.wording import counted, in_turns, simulations_text
from sbccli.values import variable_of

Label = Callable[[str, str], list[str]]
MISCALIBRATED = "Warning: these fits fail calibration, so their widths may mislead. See `sbc run`."


def design_answer(design: Design, assessment: Assessment | None = None) -> Answer:
    """`assessment` is that of the fits, if there are any."""
    label = labeller((variant.scenario, variant.arm) for variant in design.variants)
    asked = [found for found in design.resolutions if not math.isnan(found.gap)] or design.resolutions
    cells = list(dict.fromkeys(found.quantity for found in asked))
    drawn = set(in_turns(cells, variable_of)[:MOST_PANELS])
    asked = sorted(asked, key=lambda found: found.quantity not in drawn)
    tables = {"design": table_of(Resolution, design.resolutions), "design_summary": table_of(Variant, design.variants)}
    tables |= {"decision": table_of(Decision, design.decisions)} if design.decisions else {}
    obstacles, notes, facts = about_fits(assessment) if assessment else ([], [], [])
    subtitle = "in closed form"
    if assessment:
        notes += by_text(assessment, lambda health: [MISCALIBRATED] * (assessment.verdict_of(health) is Verdict.FAIL))
        counts = [len(found.worlds["sim"]) for found in design.resolutions]
        worlds = simulations_text(counts, assessment.record.n_sims, "simulated world")
        subtitle = f"over {worlds}, seed {assessment.record.seed}"
        tables["design_worlds"] = Table(
            ("scenario", "arm", "quantity", "sim", "width", "contraction", "z"),
            (
                {"scenario": found.scenario, "arm": found.arm, "quantity": found.quantity, **found.worlds}
                for found in design.resolutions
            ),
        )
    levels = " or ".join(dict.fromkeys(f"{100 * level:g}%" for level in design.levels.values()))
    sheets = [_variants(design, asked, label)] * (len(design.variants) > 1)
    sheets += [_quantities(asked, label, levels, is_for_page_only=len(design.variants) > 1 and len(asked) > 16)]
    sheets += [_decisions(design.decisions, label)] * bool(design.decisions)
    narrative = Narrative(
        "design",
        _headline(design, asked),
        [],
        [*_findings(asked, label), *dict.fromkeys(design.notes), *obstacles, *notes],
        facts,
        sheets,
    )
    return Answer(
        narrative,
        tables,
        lambda: _figures(asked, label, levels),
        subtitle,
        obstacles,
        fits_table(assessment) if assessment else None,
    )


def _by_variant(resolutions: Sequence[Resolution]) -> dict[tuple[str, str], list[Resolution]]:
    groups: dict[tuple[str, str], list[Resolution]] = {}
    for found in resolutions:
        groups.setdefault((found.scenario, found.arm), []).append(found)
    return groups


def _headline(design: Design, asked: Sequence[Resolution]) -> str:
    if not asked:
        return "no quantity has a posterior"
    groups = list(_by_variant(asked).values())
    quantities = counted(max(map(len, groups)), "quantity", "quantities")
    if math.isnan(asked[0].gap):
        informed = {found.quantity for found in asked if not found.restates_prior}
        return f"the data inform {len(informed):,} of {quantities}; give a `design.gap` to ask what they resolve"
    counts = [sum(found.is_resolved for found in group) for group in groups]
    span = " to ".join(dict.fromkeys(f"{count:,}" for count in (min(counts), max(counts))))
    where = f" across {len(design.variants):,} variants" * (len(design.variants) > 1)
    return f"the data resolve {span} of {quantities}{' in most worlds' * bool(asked[0].worlds)}{where}"


def _findings(asked: Sequence[Resolution], label: Label) -> Iterator[str]:
    groups = _by_variant(asked)
    resolved = {found.quantity for found in asked if found.is_resolved}
    if never := dict.fromkeys(found.quantity for found in asked if found.gap > 0 and found.quantity not in resolved):
        yield f"{'No variant resolves' if len(groups) > 1 else 'The data do not resolve'} {listing(never, 12)}."
    if close := dict.fromkeys(found.quantity for found in asked if found.resolved_lower < 0.5 < found.resolved_upper):
        yield f"It is borderline for {listing(close)}: the share of worlds cannot be told from a half."
    restating: dict[str, list[str]] = {}
    for key, group in groups.items():
        if names := [found.quantity for found in group if found.restates_prior]:
            restating.setdefault(listing(names, 12), []).append(" / ".join(label(*key)))
    for cells, variants in restating.items():
        where = f" in {', '.join(variants[:8])}{' and more' * (len(variants) > 8)}" * (len(variants) < len(groups))
        yield f"The posterior only restates the prior (contraction below {LEAST_CONTRACTION:.0%}) for {cells}{where}."


def _variants(design: Design, asked: Sequence[Resolution], label: Label) -> Sheet:
    groups = _by_variant(asked)
    own = [groups.get((variant.scenario, variant.arm), []) for variant in design.variants]
    resolved = [[found.quantity for found in group if found.is_resolved] for group in own]
    columns = {
        "variant": [" / ".join(label(variant.scenario, variant.arm)) for variant in design.variants],
        "resolved": [
            f"{len(names)} of {len(group)}" * (variant.n_resolved >= 0)
            for names, group, variant in zip(resolved, own, design.variants, strict=True)
        ],
        "median width": [number(float(np.median([found.width for found in group]))) if group else "" for group in own],
        "median correlation": [number(variant.median_correlation, 2) for variant in design.variants],
        "nats gained": [number(variant.eig_joint) for variant in design.variants],
        "which": [listing(names).replace("`", "") * bool(names) for names in resolved],
    }
    return sheet("Variants", columns, "design_summary.csv")


def _quantities(asked: Sequence[Resolution], label: Label, levels: str, *, is_for_page_only: bool) -> Sheet:
    is_simulated = any(found.worlds for found in asked)
    columns = {
        "quantity": [" / ".join([*label(found.scenario, found.arm), found.quantity]) for found in asked],
        "prior sd": ["flat" if math.isinf(found.prior_sd) else number(found.prior_sd) for found in asked],
        "posterior sd": [number(found.posterior_sd) for found in asked],
        "contraction": [share(found.contraction) for found in asked],
        f"{levels} width": [
            number(found.width) + f" ({number(found.width_q10)} to {number(found.width_q90)})" * is_simulated
            for found in asked
        ],
        "gap": [f"{found.gap:g}" * (found.gap > 0) for found in asked],
        "resolved": [
            (f"in {share(found.resolved)} of worlds" if is_simulated else "yes" if found.resolved else "no")
            * (found.gap > 0)
            for found in asked
        ],
    }
    note = "Widths are the median over the worlds, with the range of the middle 80%." * is_simulated
    return sheet("Quantities", columns, "design.csv", note, is_for_page_only=is_for_page_only)


def _with_error(value: float, se: float) -> str:
    return number(value) + f" (se {number(se, 2)})" * (se >= 0)


def _decisions(decisions: Sequence[Decision], label: Label) -> Sheet:
    columns = {
        "variant": [" / ".join(label(found.scenario, found.arm)) for found in decisions],
        "these data": [_with_error(found.evoi, found.evoi_se) for found in decisions],
        "knowing the truth": [_with_error(found.evpi, found.evpi_se) for found in decisions],
        "then the experiment": [number(found.experiment_evoi) for found in decisions],
        "its gain in nats": [number(found.experiment_eig) for found in decisions],
    }
    return sheet("Expected value for the decision", columns, "decision.csv", "Values are in the units of the contrast.")


def _figures(asked: Sequence[Resolution], label: Label, levels: str) -> list[Figure]:
    if not asked:
        return []
    is_simulated = bool(asked[0].worlds)
    widths: dict[tuple[str, ...], Columns] = {
        tuple(label(*key)): {
            "quantity": [found.quantity for found in group],
            "value": [found.width for found in group],
            "lower": [found.width_q10 if is_simulated else 0 for found in group],
            "upper": [found.width_q90 if is_simulated else found.width for found in group],
            "mark": [found.gap for found in group],
            "status": ["fail" if found.gap > 0 and not found.is_resolved else "pass" for found in group],
        }
        for key, group in _by_variant(asked).items()
    }
    marks = "Black marks are the gaps. Orange: not resolved." * (asked[0].gap > 0)
    spread = " Lines span the middle 80% of the worlds." * is_simulated
    figures = [
        Figure(
            "design_widths",
            "intervals",
            "Interval widths" + " against the gap" * bool(marks),
            f"Width of the central {levels} interval",
            "",
            "A quantity is resolved when its interval is narrower than its gap.",
            f"{marks}{spread}{beyond_ranges(widths)}".strip(),
            ranges(widths),
        )
    ]
    if not is_simulated:
        return figures
    titles = [[*label(found.scenario, found.arm), found.quantity] for found in asked]
    columns, chosen = columns_for(len(asked[:MOST_PANELS])), first_of(len(asked), "quantities")
    points: list[Columns | None] = [
        {"x": found.worlds["contraction"][:MOST_POINTS], "y": found.worlds["z"][:MOST_POINTS], "status": "pass"}
        for found in asked[:MOST_PANELS]
    ]
    return [
        *figures,
        Figure(
            "design_width_distribution",
            "distribution",
            "Interval widths over the worlds",
            f"Width of the central {levels} interval",
            "Share of worlds",
            "Left of the line, the data resolve the quantity.",
            chosen + "The line is the gap." * bool(marks),
            distributions(
                [(title, found.worlds["width"], found.gap) for title, found in zip(titles, asked, strict=True)]
            ),
        ),
        Figure(
            "design_contraction",
            "contraction",
            "Contraction against z-score",
            "Contraction (1 - posterior variance / prior variance)",
            "z",
            "Points belong on the right, between the lines. On the left the posterior restates the prior; far above or "
            "below, it is sure and wrong.",
            f"{chosen}One point for each world, up to {MOST_POINTS}.",
            Panels([wrapped(title, columns) for title in titles[:MOST_PANELS]], points, columns),
        ),
    ]
