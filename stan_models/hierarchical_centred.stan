// Normal observations in groups with normal means, each mean a parameter.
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
  vector[J] theta;
}
transformed parameters {
  // Not needed here, but it lets this model supply truths to the non-centred one.
  vector[J] z = (theta - mu) / tau;
}
model {
  mu ~ std_normal();
  tau ~ std_normal();
  sigma ~ std_normal();
  theta ~ normal(mu, tau);
  y ~ normal(theta[group], sigma);
}
generated quantities {
  vector[N] log_lik;
  for (n in 1:N) {
    log_lik[n] = normal_lpdf(y[n] | theta[group[n]], sigma);
  }
}
