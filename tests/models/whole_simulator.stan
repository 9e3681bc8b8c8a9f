// Simulates for switchboard.stan, drawing in both of the blocks that can.
data {
  int N;
  real overflow_above;
}
transformed data {
  real early = normal_rng(0, 1);
}
generated quantities {
  real mu = early;
  real sigma = lognormal_rng(0, 0.3);
  int count = poisson_log_rng(mu > overflow_above ? 100 : 0);
  array[N] real y = normal_rng(rep_vector(mu, N), sigma);
  tuple(int, vector[2]) pair = (count, [mu, sigma]');
}
