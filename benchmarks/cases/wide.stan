// A thousand parameters: a rate for each of many units.
data {
  int<lower=1> J;
  array[J] int<lower=0> y;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[J] z;
}
model {
  mu ~ normal(0.5, 0.5);
  tau ~ normal(0, 0.5);
  z ~ std_normal();
  y ~ poisson_log(mu + tau * z);
}
