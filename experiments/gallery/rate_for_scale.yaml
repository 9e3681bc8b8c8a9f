# Stan's `exponential` takes a rate, and the model gives it the intended mean.
model: ../../stan_models/gallery/rate_for_scale.stan
data: {N: 100, J: 10}
simulator:
  covariates:
    clinic[N]: discrete_range(1, J)
  prior:
    mu: normal(1, 0.5)
    tau: exponential(4)
    z[J]: normal(0, 1)
  likelihood:
    visits: poisson_log(mu + tau * z[clinic])
grid:
  version:
    mistake: {}
    fix:
      model: ../../stan_models/gallery/rate_for_scale_fixed.stan
