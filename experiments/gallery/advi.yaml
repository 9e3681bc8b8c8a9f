# The code is right, but mean-field ADVI cannot show that the intercept and the slope are correlated.
model: ../../stan_models/gallery/advi.stan
data: {N: 100}
simulator:
  covariates:
    age[N]: uniform(2, 7)
  prior:
    a: normal(0, 1)
    b: normal(0, 1)
    sigma: lognormal(0, 0.3)
  likelihood:
    y: normal(a + b * age, sigma)
grid:
  version:
    mistake:
      fit: {method: meanfield}
    fix: {}
