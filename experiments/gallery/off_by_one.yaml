# The level of a random walk sums its steps only up to the week before.
model: ../../stan_models/gallery/off_by_one.stan
data: {T: 20}
simulator:
  prior:
    start: normal(2, 0.5)
    tau: half_normal(0.2)
    z[T]: normal(0, 1)
  likelihood:
    cases: poisson_log(start + tau * cumulative_sum(z))
grid:
  version:
    mistake: {}
    fix:
      model: ../../stan_models/gallery/off_by_one_fixed.stan
