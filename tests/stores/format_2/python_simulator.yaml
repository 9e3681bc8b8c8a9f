data: {N: 3}
simulator: {python: sim.py}
fit: {python: "fit.py:exact", draws: 40}
n_sims: 12
