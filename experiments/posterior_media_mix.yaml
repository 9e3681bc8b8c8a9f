# The model of media_mix.yaml on its synthetic sales. Adstock ties the weeks together, so the replicate is a second
# measurement of the same weeks.
mode: posterior
model: ../stan_models/media_mix.stan
data: data/media_mix.json
simulator: {python: media_mix.py}
pool:
  stack: {R: [sales]}
fit: {chains: 2, iter_warmup: 300, iter_sampling: 400}
exclude: [expected]
n_sims: 100
