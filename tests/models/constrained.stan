// Every kind of constraint that stanli has, sizes that are computed, and errors that the data switch on.
functions {
#include checked_root.stan
}
data {
  int<lower=1> K;
  array[2] int<lower=0> counts;
  matrix[K, sum(counts)] X;
  real floor_of_root;
}
transformed data {
  int M = K + 1;
}
parameters {
  real<lower=0> scale;
  real<lower=-scale, upper=scale> shift;
  array[2] vector<offset=shift, multiplier=scale>[M] effects;
  row_vector<upper=0>[2] losses;
  simplex[M] shares;
  ordered[2] cuts;
  unit_vector[2] direction;
  sum_to_zero_vector[M] contrasts;
  cholesky_factor_corr[M] L;
  cov_matrix[K] Sigma;
  vector[0] none;
}
transformed parameters {
  real total = sum(X[1]) * scale + effects[2, 1];
}
model {
  scale ~ lognormal(0, 0.3);
  for (group in 1:2)
    effects[group] ~ normal(shift + group, scale);
  losses ~ std_normal();
  shares ~ dirichlet(linspaced_vector(M, 2, 4));
  cuts ~ std_normal();
  direction ~ normal([1, 0]', 1);
  contrasts ~ std_normal();
  L ~ lkj_corr_cholesky(2);
  Sigma ~ wishart(K + 3, identity_matrix(K));
  target += 0 * checked_root(floor_of_root + scale);
}
generated quantities {
  real corner = X[K, 1] + L[M, 1];
  real noise = normal_rng(total, 1);
  int rare = bernoulli_rng(0.03);
  real risky = normal_rng(0, effects[1, 1] + 50);
}
