data {
  int<lower=1> J;
  vector[J] estimate;
  vector<lower=0>[J] sampling_variance;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[J] z;
}
model {
  mu ~ normal(0, 1);
  tau ~ normal(0, 0.5);
  z ~ std_normal();
  estimate ~ normal(mu + tau * z, sqrt(sampling_variance));
}
