mode: posterior
model: conjugate.stan
data: {N: 5, y: [2.1, 0.4, 1.7, 3.0, 1.2]}
simulator:
  likelihood:
    y[N]: normal(mu, 1)
pool:
  stack: {N: [y]}
