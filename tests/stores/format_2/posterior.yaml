mode: posterior
data: {N: 3, y: [0.3, -1.2, 0.8]}
simulator:
  likelihood:
    y[N]: normal(mu, 1)
pool: {stack: {N: [y]}}
fit: {python: "fit.py:exact", draws: 8}
n_sims: 12
