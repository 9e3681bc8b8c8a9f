# Can this fit be trusted on these data? The model's own y_rep and log_lik do the work, and its priors may be flat.
# The 40 rows are synthetic: y = 2 + 0.7 x + normal(0, 1.5).
mode: posterior
model: ../stan_models/regression.stan
data:
  - data/regression.csv
  - {N: 40}
simulator:
  replicate: {y: y_rep}
pool:
  stack: {N: [x, y]}
n_sims: 200
