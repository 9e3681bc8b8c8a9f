model: irt.stan
data: {P: 40, I: 12}
simulator:
  prior:
    ability[P]: normal(0, 1)
    difficulty[I]: normal(0, 1)
    discrimination[I]: lognormal(0, 0.3)
  likelihood:
    correct: bernoulli_logit(rep_matrix(discrimination, P)' .* (rep_matrix(ability, I) - rep_matrix(difficulty, P)'))
