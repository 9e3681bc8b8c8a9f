// Normal observations in groups with normal means, each mean a standardised offset.
data {
  int<lower=0> N;
  int<lower=1> J;
  array[N] int<lower=1, upper=J> group;
  vector[N] y;
}
parameters {
  real mu;
  real<lower=0> tau;
  real<lower=0> sigma;
  vector[J] z;
}
transformed parameters {
  vector[J] theta = mu + tau * z;
}
model {
  mu ~ std_normal();
  tau ~ std_normal();
  sigma ~ std_normal();
  z ~ std_normal();
  y ~ normal(theta[group], sigma);
}
generated quantities {
  vector[N] log_lik;
  for (n in 1:N) {
    log_lik[n] = normal_lpdf(y[n] | theta[group[n]], sigma);
  }
}
