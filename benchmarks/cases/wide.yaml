model: wide.stan
data: {J: 998}
simulator:
  prior:
    mu: normal(0.5, 0.5)
    tau: half_normal(0.5)
    z[J]: normal(0, 1)
  likelihood:
    y: poisson_log(mu + tau * z)
