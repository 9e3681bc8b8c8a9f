# The loop was kept when the likelihood was vectorised, so each observation counts twice.
model: ../../stan_models/gallery/counted_twice.stan
data: {N: 100}
simulator:
  covariates:
    x[N]: normal(0, 1)
  prior:
    a: normal(1, 0.5)
    b: normal(0, 0.5)
    phi: lognormal(1, 0.5)
  likelihood:
    y: neg_binomial_2_log(a + b * x, phi)
grid:
  version:
    mistake: {}
    fix:
      model: ../../stan_models/gallery/counted_twice_fixed.stan
