data {
  matrix[4, 2] X;
  vector[4] y;
  real<lower=0> sigma;
}
parameters {
  real intercept;
  real slope;
}
model {
  intercept ~ normal(0, 2);
  slope ~ normal(1.5, 1);
  y ~ normal(X * [intercept, slope]', sigma);
}
