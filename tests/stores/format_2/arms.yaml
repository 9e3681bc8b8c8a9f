model: ../../cases/ignores_data.stan
data: {N: 3, ones: [1, 1, 1], site: [north, south, "it's"]}
simulator:
  prior:
    mu: normal(0, 1, lower=-inf)
  likelihood:
    y[N]: normal(mu * ones[1:] ./ ones[:N], [1.0, 1, 1e0][2])
accept: not max(y) > 100
derived: {twice: 2 * mu}
fit: {draws: 40}
arms:
  stan: {}
  python: {python: "fit.py:exact", data: {unused: 1}}
n_sims: 12
