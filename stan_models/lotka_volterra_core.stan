// The parameters of a predator-prey cycle, and the populations that they imply: prey first, then predators.
parameters {
  real<lower=0> prey_growth;
  real<lower=0> predation;
  real<lower=0> predator_death;
  real<lower=0> conversion;
  vector<lower=0>[2] start;
  vector<lower=0>[2] sigma;
}
transformed parameters {
  matrix[T, 2] log_population;
  log_population[1] = log(start)';
  {
    array[T - 1] vector[2] later = ode_rk45_tol(log_growth, log(start), year[1], year[2:], 1e-5, 1e-5, 1000,
                                                prey_growth, predation, predator_death, conversion);
    for (t in 2:T) {
      log_population[t] = later[t - 1]';
    }
  }
  real log_prior = normal_lpdf([prey_growth, predator_death] | 1, 0.5)
                   + normal_lpdf([predation, conversion] | 0.05, 0.05)
                   + lognormal_lpdf(start | log(10), 1) + lognormal_lpdf(sigma | -1, 1);
}
