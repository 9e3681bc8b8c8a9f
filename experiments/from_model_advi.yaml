# Is ADVI good enough for this model and these data, and how much must it be widened? Follow `sbc run` with `sbc widen`.
# The intercept and the slope are correlated in the posterior, which mean-field ADVI cannot show.
mode: posterior
model: ../stan_models/regression.stan
data:
  - data/regression.csv
  - {N: 40}
simulator: from_model
arms:
  nuts: {}
  advi: {method: meanfield}
truth_from: nuts
