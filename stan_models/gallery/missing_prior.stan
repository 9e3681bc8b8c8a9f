data {
  int<lower=0> N;
  int<lower=0> K;
  matrix[N, K] X;
  array[N] int<lower=0, upper=1> y;
}
parameters {
  real a;
  vector[K] b;
}
model {
  a ~ normal(0, 1);
  y ~ bernoulli_logit(a + X * b);
}
