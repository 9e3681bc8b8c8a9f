# A prior on the log of a parameter lacks the Jacobian of that change.
model: ../../stan_models/gallery/missing_jacobian.stan
data: {N: 60, J: 6}
simulator:
  covariates:
    batch[N]: discrete_range(1, J)
  prior:
    mu: normal(0, 1)
    tau: lognormal(-1, 0.7)
    sigma: lognormal(0, 0.3)
    z[J]: normal(0, 1)
  likelihood:
    y: normal(mu + tau * z[batch], sigma)
grid:
  version:
    mistake: {}
    fix:
      model: ../../stan_models/gallery/missing_jacobian_fixed.stan
