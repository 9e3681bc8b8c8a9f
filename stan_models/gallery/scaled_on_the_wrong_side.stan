data {
  int<lower=0> N;
  int<lower=1> K;
  array[N] vector[K] y;
}
parameters {
  vector[K] mu;
  vector<lower=0>[K] sigma;
  cholesky_factor_corr[K] L;
}
model {
  mu ~ normal(0, 1);
  sigma ~ lognormal(0, 0.5);
  L ~ lkj_corr_cholesky(2);
  y ~ multi_normal_cholesky(mu, diag_post_multiply(L, sigma));
}
