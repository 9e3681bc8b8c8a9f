// Linear regression with flat priors on the coefficients, and the generated quantities that most models already have.
data {
  int<lower=0> N;
  vector[N] x;
  vector[N] y;
}
parameters {
  real intercept;
  real slope;
  real<lower=0> sigma;
}
model {
  sigma ~ exponential(0.1);
  y ~ normal(intercept + slope * x, sigma);
}
generated quantities {
  array[N] real y_rep = normal_rng(intercept + slope * x, sigma);
  vector[N] log_lik;
  for (n in 1:N) {
    log_lik[n] = normal_lpdf(y[n] | intercept + slope * x[n], sigma);
  }
}
