# A vectorised `log_mix` says that all the data come from one component.
model: ../../stan_models/gallery/vectorised_log_mix.stan
data: {N: 100}
simulator:
  prior:
    share: beta(5, 5)
    low: normal(-1.5, 0.5)
    high: normal(1.5, 0.5)
  likelihood:
    y[N]: mixture(share, normal(low, 1), normal(high, 1))
grid:
  version:
    mistake: {}
    fix:
      model: ../../stan_models/gallery/vectorised_log_mix_fixed.stan
