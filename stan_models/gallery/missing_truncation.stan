data {
  int<lower=0> N;
  real limit;
  vector[N] x;
  vector<lower=limit>[N] y;
}
parameters {
  real a;
  real b;
  real<lower=0> sigma;
}
model {
  a ~ normal(2, 0.5);
  b ~ normal(0, 0.5);
  sigma ~ lognormal(0, 0.3);
  y ~ normal(a + b * x, sigma);
}
