data {
  int<lower=0> N;
  int<lower=1> J;
  array[N] int<lower=1, upper=J> batch;
  vector[N] y;
}
parameters {
  real mu;
  real<lower=0> tau;
  real<lower=0> sigma;
  vector[J] z;
}
model {
  mu ~ normal(0, 1);
  tau ~ lognormal(-1, 0.7);
  sigma ~ lognormal(0, 0.3);
  z ~ std_normal();
  y ~ normal(mu + tau * z[batch], sigma);
}
