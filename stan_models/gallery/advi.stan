data {
  int<lower=0> N;
  vector[N] age;
  vector[N] y;
}
parameters {
  real a;
  real b;
  real<lower=0> sigma;
}
model {
  a ~ normal(0, 1);
  b ~ normal(0, 1);
  sigma ~ lognormal(0, 0.3);
  y ~ normal(a + b * age, sigma);
}
