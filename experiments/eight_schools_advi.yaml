# How much wider must mean-field ADVI be on centred eight schools? Run this, then `sbc widen` on its report.
data:
  n_schools: 8
  std_error: [15, 10, 16, 11, 9, 11, 10, 18]
simulator:
  prior:
    mu: normal(0, 5)
    tau: half_normal(5)
    z[n_schools]: normal(0, 1)
    theta: mu + tau * z
  likelihood:
    estimate: normal(theta, std_error)
exclude: [z]
arms:
  advi: {model: ../stan_models/eight_schools_centred.stan, method: meanfield}
  # Only for splitting the factor into width and location.
  nuts: {model: ../stan_models/eight_schools_noncentred.stan}
baseline: nuts
n_sims: 1000
