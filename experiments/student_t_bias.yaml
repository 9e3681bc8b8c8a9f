# For `sbc bias`: the noise is Student-t(4), and the model takes it for normal. Which estimates suffer?
model: ../stan_models/regression.stan
data: {N: 50}
simulator:
  covariates:
    x[N]: normal(0, 1)
  prior:
    intercept: 1
    slope: 2
    sigma: 1
  likelihood:
    y: student_t(4, intercept + slope * x, sigma)
n_sims: 500
