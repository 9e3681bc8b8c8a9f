# The code is right, but with centred effects and weak data NUTS cannot enter the neck of the funnel.
model: ../../stan_models/gallery/funnel.stan
data: {J: 20}
simulator:
  prior:
    mu: normal(0, 1)
    tau: half_normal(0.3)
    theta[J]: normal(mu, tau)
  likelihood:
    y: normal(theta, 1)
grid:
  version:
    mistake: {}
    fix:
      model: ../../stan_models/gallery/funnel_fixed.stan
