# One integer divided by another is rounded down, so the exposure loses its last days.
model: ../../stan_models/gallery/integer_division.stan
data: {N: 100}
simulator:
  covariates:
    days[N]: discrete_range(14, 90)
    treated[N]: bernoulli(0.5)
  prior:
    a: normal(-1, 0.5)
    b: normal(0, 0.5)
  likelihood:
    events: poisson_log(log(days / 7) + a + b * treated)
grid:
  version:
    mistake: {}
    fix:
      model: ../../stan_models/gallery/integer_division_fixed.stan
