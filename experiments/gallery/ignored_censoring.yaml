# Patients who outlive the study are counted as if they had died on its last day.
model: ../../stan_models/gallery/ignored_censoring.stan
data: {N: 100, last_day: 45}
simulator:
  covariates:
    dose[N]: normal(0, 1)
  prior:
    a: normal(3, 0.3)
    b: normal(0, 0.3)
    shape: lognormal(0.4, 0.2)
  likelihood:
    _lifetime: weibull(shape, exp(a + b * dose))
    days: fmin(_lifetime, last_day)
grid:
  version:
    mistake: {}
    fix:
      model: ../../stan_models/gallery/ignored_censoring_fixed.stan
