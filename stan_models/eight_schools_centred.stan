// Coaching effects in eight schools (Rubin 1981), with each school's effect as a parameter. Small tau makes a funnel.
data {
  int<lower=1> n_schools;
  vector[n_schools] estimate;
  vector<lower=0>[n_schools] std_error;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[n_schools] theta;
}
model {
  mu ~ normal(0, 5);
  tau ~ normal(0, 5);
  theta ~ normal(mu, tau);
  estimate ~ normal(theta, std_error);
}
