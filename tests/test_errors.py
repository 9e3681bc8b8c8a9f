import pytest

from sbccli.errors import intended


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("sigam", "sigma"),
        ("sigm", "sigma"),
        ("muu", "mu"),
        ("tua", "tau"),
        ("Std_Error", "std_error"),
        ("yrep", "y_rep"),
        ("log_normal", "lognormal"),
        ("alpha_scele", "alpha_scale"),
    ],
)
def test_a_misspelling_is_recognised(written, meant):
    assert intended(written, ["x", meant]) == meant


@pytest.mark.parametrize(
    "pair",
    [
        "Xc X",
        "log_shape shape",
        "agec age",
        "sigma2 sigma",
        "sigma_a sigma_b",
        "beta1 beta2",
        "theta_raw theta",
        "eta beta",
        "zbeta beta",
        "mu nu",
        "half_logistic logistic",
        "binomial_probit binomial_logit",
        "rate ratio",
    ],
)
def test_a_related_quantity_is_never_offered_in_place_of_another(pair):
    first, second = pair.split()
    assert intended(first, [second]) is None and intended(second, [first]) is None
