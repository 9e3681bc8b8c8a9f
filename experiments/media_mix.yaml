# A media mix model with adstock, Hill saturation and priors on ROI. `sbc run` checks it, and `sbc design` then tells
# from the same fits whether this spending plan can pin down each ROI. The data are synthetic: channel 1 runs in flights,
# channel 2 follows the season, and channel 3 is small and steady.
model: ../stan_models/media_mix.stan
data: data/media_mix.json
simulator: {python: media_mix.py}
design:
  level: 0.8
  gap: {roi: 0.6}
n_sims: 200
