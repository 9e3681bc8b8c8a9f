// A normal mean whose data choose which rows it reads, and how: in full, censored, or as a series.
data {
  int<lower=0> N;
  vector[N] y;
  array[N] int<lower=0, upper=1> seen;
  real lag;
  real prior_sd;
  real noise;
  real censor_at;
  real ceiling;
}
transformed data {
  // A series conditions on its first value.
  int first = lag == 0 ? 1 : 2;
}
parameters {
  real mu;
}
model {
  if (mu > ceiling) {
    reject("mu is too large");
  }
  mu ~ normal(0, prior_sd);
  for (n in first:N) {
    real centre = lag == 0 ? mu : mu + lag * y[n - 1];
    if (seen[n]) {
      target += y[n] < censor_at ? normal_lpdf(y[n] | centre, noise) : normal_lccdf(censor_at | centre, noise);
    }
  }
}
generated quantities {
  real growth_rate = exp(mu);
  vector[N] every_row;
  for (n in 1:N) {
    every_row[n] = normal_lpdf(y[n] | mu, noise);
  }
}
