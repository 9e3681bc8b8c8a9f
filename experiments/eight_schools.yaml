# Is the non-centred eight schools model calibrated under its own prior?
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
n_sims: 200
