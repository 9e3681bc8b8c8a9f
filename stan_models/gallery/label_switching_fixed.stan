data {
  int<lower=0> N;
  vector[N] y;
}
parameters {
  ordered[2] mu;
  real<lower=0, upper=1> share;
}
model {
  mu ~ normal(0, 3);
  share ~ beta(5, 5);
  for (n in 1:N) {
    target += log_mix(share, normal_lpdf(y[n] | mu[1], 1), normal_lpdf(y[n] | mu[2], 1));
  }
}
