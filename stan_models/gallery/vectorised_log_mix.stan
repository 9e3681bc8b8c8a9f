data {
  int<lower=0> N;
  vector[N] y;
}
parameters {
  real<lower=0, upper=1> share;
  real low;
  real high;
}
model {
  share ~ beta(5, 5);
  low ~ normal(-1.5, 0.5);
  high ~ normal(1.5, 0.5);
  target += log_mix(share, normal_lpdf(y | low, 1), normal_lpdf(y | high, 1));
}
