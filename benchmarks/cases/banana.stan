// The data fix only the product of the two parameters, so the posterior is a thin curved ridge with two branches.
data {
  int<lower=0> N;
  vector[N] y;
}
parameters {
  real a;
  real b;
}
model {
  a ~ normal(0, 1);
  b ~ normal(0, 1);
  y ~ normal(a * b, 0.1);
}
