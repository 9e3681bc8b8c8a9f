# A time series cannot be stacked, so the replicate is a second measurement of the same trajectory.
# The data are thousands of pelts traded by the Hudson's Bay Company, 1900 to 1920.
mode: posterior
model: ../stan_models/lotka_volterra.stan
data:
  - data/lynx_hare.csv
  - {T: 21}
simulator:
  replicate: {hares: hares_rep, lynx: lynx_rep}
pool:
  model: ../stan_models/lotka_volterra_twice.stan
  as: {hares_again: hares, lynx_again: lynx}
fit:
  # Random starts send some chains to modes with the wrong period.
  inits: pathfinder
  chains: 2
  iter_warmup: 300
  iter_sampling: 500
exclude: [log_population, log_prior]
n_sims: 200
