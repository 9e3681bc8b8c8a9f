data {
  int<lower=1> J;
  vector[J] y;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector<offset=mu, multiplier=tau>[J] theta;
}
model {
  mu ~ normal(0, 1);
  tau ~ normal(0, 0.3);
  theta ~ normal(mu, tau);
  y ~ normal(theta, 1);
}
