data {
  int<lower=2> T;
  array[T] int<lower=0> cases;
}
parameters {
  real start;
  real<lower=0> tau;
  vector[T] z;
}
model {
  vector[T] level;
  level[1] = start + tau * z[1];
  for (t in 2:T) {
    level[t] = level[t - 1] + tau * z[t];
  }
  start ~ normal(2, 0.5);
  tau ~ normal(0, 0.2);
  z ~ std_normal();
  cases ~ poisson_log(level);
}
