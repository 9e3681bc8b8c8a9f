data: {N: 3}
simulator:
  prior:
    mu: normal(0, 1)
    sigma: 1
  stan: ../../models/likelihood_half.stan
fit: {python: "fit.py:exact", draws: 40}
n_sims: 12
