// A series in which each value depends on the K before it.
data {
  int<lower=1> K;
  int<lower=K> T;
  vector[T] y;
}
parameters {
  real level;
  vector[K] phi;
  real<lower=0> sigma;
}
model {
  level ~ normal(0, 1);
  phi ~ normal(0, 0.12);
  sigma ~ lognormal(0, 0.3);
  for (t in (K + 1):T) {
    real expected = level;
    for (k in 1:K) {
      expected += phi[k] * y[t - k];
    }
    y[t] ~ normal(expected, sigma);
  }
}
