# For `sbc bias`: a treatment adds 10 points to the final exam, and weak students are likelier to get it. Does adjusting
# for the midterm recover that? After Gelman et al. (2020), section 4.3; the generator is inferred, and the curve is ours.
model: ../stan_models/exam.stan
data: {N: 500}
simulator:
  covariates:
    ability[N]: normal(50, 20)
    midterm: normal(ability, 5)
    treated: bernoulli_logit(-tilt * (midterm - 50) / 10)
  prior:
    effect: 10
  likelihood:
    untreated_mean: ability
    final: normal(untreated_mean + effect * treated, 5)
grid:
  curve:
    linear: {}
    nonlinear:
      simulator:
        likelihood:
          untreated_mean: 100 * inv_logit((ability - 50) / 15)
  assignment:
    balanced: {data: {tilt: 0}}
    unbalanced: {data: {tilt: 1}}
# With 500 students the posterior is normal, and this is much quicker than NUTS.
fit: {method: laplace}
arms:
  raw: {data: {adjusts: 0}}
  adjusted: {data: {adjusts: 1}}
n_sims: 500
