data {
  int<lower=1> J;
  array[J] int<lower=0> patients;
  array[J] int<lower=0> deaths;
}
parameters {
  real a;
  real<lower=0> tau;
  vector[J] z;
}
model {
  a ~ normal(-2, 0.5);
  tau ~ normal(0, 0.3);
  z ~ std_normal();
  deaths ~ binomial_logit(patients, a + tau * z);
}
