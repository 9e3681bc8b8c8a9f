data {
  int<lower=0> N;
  int<lower=1> J;
  array[N] int<lower=1, upper=J> clinic;
  array[N] int<lower=0> visits;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[J] z;
}
model {
  mu ~ normal(1, 0.5);
  tau ~ exponential(0.25);
  z ~ std_normal();
  visits ~ poisson_log(mu + tau * z[clinic]);
}
