data {
  int<lower=0> N;
  real<lower=0> last_day;
  vector[N] dose;
  vector<lower=0, upper=last_day>[N] days;
}
parameters {
  real a;
  real b;
  real<lower=0> shape;
}
model {
  vector[N] scale = exp(a + b * dose);
  a ~ normal(3, 0.3);
  b ~ normal(0, 0.3);
  shape ~ lognormal(0.4, 0.2);
  days ~ weibull(shape, scale);
}
