// A meta-analysis of the number of responders in each group, on the logit scale.
data {
  int<lower=1> n_groups;
  int<lower=1> group_size;
  real mu_mean;
  real<lower=0> tau_scale;
  array[n_groups] int<lower=0, upper=group_size> y;
}
transformed data {
  vector[n_groups] share = (to_vector(y) + 0.5) / (group_size + 1);
  vector[n_groups] guess = logit(share);
  vector[n_groups] guess_variance = inv(group_size * share .* (1 - share));
}
#include meta_analysis_effects.stan
model {
  mu ~ normal(mu_mean, 1);
  tau ~ normal(0, tau_scale);
  theta ~ normal(mu, tau);
  y ~ binomial_logit(group_size, theta);
}
