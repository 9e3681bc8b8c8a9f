model: varying.stan
data: {N: 300, J: 30}
simulator:
  covariates:
    group[N]: discrete_range(1, J)
    x[N]: normal(0, 1)
  prior:
    mu: normal(0, 1)
    slope: normal(0, 1)
    tau: half_normal(0.5)
    sigma: lognormal(0, 0.3)
    z[J]: normal(0, 1)
  likelihood:
    y: normal(mu + tau * z[group] + slope * x, sigma)
