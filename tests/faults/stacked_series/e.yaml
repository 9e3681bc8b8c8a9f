mode: posterior
model: ../../models/partly_read.stan
data:
  N: 12
  y: [0.4, 1.1, 1.9, 0.8, -0.3, -1.2, -0.6, 0.9, 2.2, 2.6, 1.7, 2.9]
  seen: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]
  lag: 0.8
  prior_sd: 1
  noise: 1
  censor_at: .inf
  ceiling: .inf
simulator: {python: sim.py}
pool: {stack: {N: [y, seen]}}
n_sims: 50
