"""From the `design` section to checked settings."""

from sbccli.experiment.references import References
from sbccli.experiment.schema import DesignSection
from sbccli.experiment.spec import DesignSpec, LinearSpec
from sbccli.expressions.expression import Expression

LINEAR_NUMBERS = ("matrix", "noise_sd", "prior_mean", "prior_sd")


def design_spec(section: DesignSection, references: References) -> DesignSpec:
    at, linear = references.document.at, None
    if section.linear:
        texts = {key: getattr(section.linear, key) for key in LINEAR_NUMBERS}
        linear = LinearSpec(
            at("design", "linear"),
            {key: Expression(text, at("design", "linear", key)) for key, text in texts.items() if text is not None},
            tuple(section.linear.names),
            references.function(section.linear.python, "design", "linear", "python") if section.linear.python else None,
        )
    return DesignSpec(
        at("design"),
        {key: at("design", key) for key in DesignSection.model_fields},
        section.level,
        section.gap,
        linear,
        (section.decision.contrast, section.decision.threshold) if section.decision else None,
        (section.experiment.contrast, section.experiment.se) if section.experiment else None,
    )
