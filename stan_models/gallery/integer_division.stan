data {
  int<lower=0> N;
  array[N] int<lower=7> days;
  vector[N] treated;
  array[N] int<lower=0> events;
}
transformed data {
  vector[N] weeks;
  for (n in 1:N) {
    weeks[n] = days[n] / 7;
  }
}
parameters {
  real a;
  real b;
}
model {
  a ~ normal(-1, 0.5);
  b ~ normal(0, 0.5);
  events ~ poisson_log(log(weeks) + a + b * treated);
}
