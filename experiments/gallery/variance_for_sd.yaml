# A meta-analysis gives `normal` the variances of its studies, where Stan takes standard deviations.
model: ../../stan_models/gallery/variance_for_sd.stan
data: {J: 15}
simulator:
  covariates:
    sampling_variance[J]: uniform(0.4, 1)
  prior:
    mu: normal(0, 1)
    tau: half_normal(0.5)
    z[J]: normal(0, 1)
  likelihood:
    estimate: normal(mu + tau * z, sqrt(sampling_variance))
grid:
  version:
    mistake: {}
    fix:
      model: ../../stan_models/gallery/variance_for_sd_fixed.stan
