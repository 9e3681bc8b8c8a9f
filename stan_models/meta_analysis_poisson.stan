// A meta-analysis of the number of events in each group, on the log scale, with the group's size as exposure.
data {
  int<lower=1> n_groups;
  int<lower=1> group_size;
  real mu_mean;
  real<lower=0> tau_scale;
  array[n_groups] int<lower=0> y;
}
transformed data {
  vector[n_groups] guess = log((to_vector(y) + 0.5) / group_size);
  vector[n_groups] guess_variance = inv(to_vector(y) + 0.5);
}
#include meta_analysis_effects.stan
model {
  mu ~ normal(mu_mean, 1);
  tau ~ normal(0, tau_scale);
  theta ~ normal(mu, tau);
  y ~ poisson_log(theta + log(group_size));
}
