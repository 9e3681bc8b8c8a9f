data {
  int<lower=0> N;
  vector[N] y;
}
parameters {
  real mu;
}
model {
  mu ~ std_normal();
  y ~ normal(mu, 1);
}
generated quantities {
  real log_lik = normal_lpdf(y | mu, 1);
}
