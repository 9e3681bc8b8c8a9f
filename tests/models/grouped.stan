// A model with group effects, whose data switch on the faults that posterior mode's guards must catch.
data {
  int<lower=0> N;
  int<lower=1> J;
  array[N] int<lower=1> group;
  vector[N] x;
  vector[N] y;
  int<lower=0, upper=1> standardise;
  int<lower=0, upper=1> row_effects;
  real<lower=0> prior_sd;
}
transformed data {
  vector[N] used_x = standardise ? x / sqrt(dot_self(x)) : x;
}
parameters {
  real beta;
  real<lower=0> tau;
  vector[J] z;
  vector[row_effects ? N : 0] wobble;
}
transformed parameters {
  vector[J] theta = tau * z;
  real total_x = beta * sum(x);
}
model {
  beta ~ normal(0, prior_sd);
  tau ~ lognormal(-1, 0.3);
  z ~ std_normal();
  wobble ~ std_normal();
  y ~ normal(theta[group] + beta * used_x, 1);
}
generated quantities {
  array[N] real y_rep = normal_rng(theta[group] + beta * used_x, 1);
  real doubled = 2 * beta;
  // Not `log_lik`, so that the guards can be tested without it too.
  real fitness = normal_lpdf(y | theta[group] + beta * used_x, 1);
}
