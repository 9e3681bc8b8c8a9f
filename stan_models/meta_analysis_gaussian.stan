// A meta-analysis of group means, whose observations have a known sd of 1.
data {
  int<lower=1> n_groups;
  int<lower=1> group_size;
  real mu_mean;
  real<lower=0> tau_scale;
  vector[n_groups] y;
}
transformed data {
  vector[n_groups] guess = y;
  vector[n_groups] guess_variance = rep_vector(inv(group_size), n_groups);
}
#include meta_analysis_effects.stan
model {
  mu ~ normal(mu_mean, 1);
  tau ~ normal(0, tau_scale);
  theta ~ normal(mu, tau);
  y ~ normal(theta, inv_sqrt(group_size));
}
