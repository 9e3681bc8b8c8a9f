# A posterior in closed form, beside two with planted faults. It needs no Stan.
data: {N: 10}
simulator:
  prior:
    mu: normal(0, 1)
  likelihood:
    y[N]: normal(mu, 1)
fit: {python: "conjugate_normal.py:fit", draws: 99}
baseline: exact
n_sims: 2000
