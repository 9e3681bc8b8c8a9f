# Values below a limit are never recorded, and the likelihood does not allow for that.
model: ../../stan_models/gallery/missing_truncation.stan
data: {N: 100, limit: 0}
simulator:
  covariates:
    x[N]: normal(0, 1)
  prior:
    a: normal(2, 0.5)
    b: normal(0, 0.5)
    sigma: lognormal(0, 0.3)
  likelihood:
    y: normal(a + b * x, sigma, lower=limit)
grid:
  version:
    mistake: {}
    fix:
      model: ../../stan_models/gallery/missing_truncation_fixed.stan
