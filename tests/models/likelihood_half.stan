data {
  int N;
}
parameters {
  real mu;
  real<lower=0> sigma;
}
generated quantities {
  array[N] real y = normal_rng(rep_vector(mu, N), sigma);
}
