# The spread between hospitals has no prior, so Stan gives it a flat one.
model: ../../stan_models/gallery/missing_prior.stan
data: {J: 8}
simulator:
  covariates:
    patients[J]: discrete_range(20, 100)
  prior:
    a: normal(-2, 0.5)
    tau: half_normal(0.3)
    z[J]: normal(0, 1)
  likelihood:
    deaths: binomial_logit(patients, a + tau * z)
grid:
  version:
    mistake: {}
    fix:
      model: ../../stan_models/gallery/missing_prior_fixed.stan
