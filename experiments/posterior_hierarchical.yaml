# Centred or non-centred? It depends on the data (Säilynoja et al. 2026). Both datasets are 50 groups of 5, simulated
# with mu = 0: `alike` with tau = 0.06 and sigma = 1.96, and `apart` with those two swapped.
# A replicate is five more observations in each of the same groups.
mode: posterior
data: {N: 250, J: 50}
grid:
  groups:
    alike: {data: data/groups_alike.csv}
    apart: {data: data/groups_apart.csv}
simulator:
  prior:
    mu: normal(0, 1)
    tau: half_normal(1)
    sigma: half_normal(1)
    z[J]: normal(0, 1)
    theta: mu + tau * z
  likelihood:
    y: normal(theta[group], sigma)
pool:
  stack: {N: [y, group]}
fit: {chains: 4, adapt_delta: 0.99}
arms:
  centred: {model: ../stan_models/hierarchical_centred.stan}
  noncentred: {model: ../stan_models/hierarchical_noncentred.stan}
quantities: [mu, tau, sigma]
n_sims: 200
