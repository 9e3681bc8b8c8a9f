# Which parameterisation, and which algorithm, can be trusted for eight schools? All four fit the same datasets.
model: ../stan_models/eight_schools_noncentred.stan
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
# The centred model has no z.
exclude: [z]
arms:
  noncentred: {}
  centred: {model: ../stan_models/eight_schools_centred.stan}
  advi: {model: ../stan_models/eight_schools_centred.stan, method: meanfield}
  pathfinder: {method: pathfinder}
baseline: noncentred
n_sims: 500
