model: ode.stan
data:
  N: 10
  times: [0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12]
simulator: {python: ode.py}
