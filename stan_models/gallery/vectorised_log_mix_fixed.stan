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
  for (n in 1:N) {
    target += log_mix(share, normal_lpdf(y[n] | low, 1), normal_lpdf(y[n] | high, 1));
  }
}
