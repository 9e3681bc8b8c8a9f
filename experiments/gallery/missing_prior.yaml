# The slopes have no prior, so Stan gives them a flat one.
model: ../../stan_models/gallery/missing_prior.stan
data: {N: 150, K: 8}
simulator:
  covariates:
    X[N, K]: normal(0, 1)
  prior:
    a: normal(0, 1)
    b[K]: normal(0, 0.5)
  likelihood:
    y: bernoulli_logit(a + X @ b)
grid:
  version:
    mistake: {}
    fix:
      model: ../../stan_models/gallery/missing_prior_fixed.stan
