// Intercepts that vary by group, written row by row.
data {
  int<lower=0> N;
  int<lower=1> J;
  array[N] int<lower=1, upper=J> group;
  vector[N] x;
  vector[N] y;
}
parameters {
  real mu;
  real slope;
  real<lower=0> tau;
  real<lower=0> sigma;
  vector[J] z;
}
model {
  mu ~ normal(0, 1);
  slope ~ normal(0, 1);
  tau ~ normal(0, 0.5);
  sigma ~ lognormal(0, 0.3);
  for (j in 1:J) {
    z[j] ~ normal(0, 1);
  }
  for (n in 1:N) {
    y[n] ~ normal(mu + tau * z[group[n]] + slope * x[n], sigma);
  }
}
