model: banana.stan
data: {N: 10}
simulator:
  prior:
    a: normal(0, 1)
    b: normal(0, 1)
  likelihood:
    y[N]: normal(a * b, 0.1)
