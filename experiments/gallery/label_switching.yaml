# The code is right, but the two components can swap, and a chain sees only one labelling.
model: ../../stan_models/gallery/label_switching.stan
data: {N: 50}
simulator:
  prior:
    _means[2]: normal(0, 3)
    mu: _means
    share: beta(5, 5)
  likelihood:
    y[N]: mixture(share, normal(mu[1], 1), normal(mu[2], 1))
grid:
  version:
    mistake: {}
    fix:
      model: ../../stan_models/gallery/label_switching_fixed.stan
      simulator: {prior: {mu: sort_asc(_means)}}
