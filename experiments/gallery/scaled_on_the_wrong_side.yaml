# The Cholesky factor of the correlations has its columns scaled, and not its rows.
model: ../../stan_models/gallery/scaled_on_the_wrong_side.stan
data: {N: 50, K: 3}
simulator:
  prior:
    mu[K]: normal(0, 1)
    sigma[K]: lognormal(0, 0.5)
    L[K, K]: lkj_corr_cholesky(2)
  likelihood:
    y[N, K]: multi_normal_cholesky(mu, diag_pre_multiply(sigma, L))
grid:
  version:
    mistake: {}
    fix:
      model: ../../stan_models/gallery/scaled_on_the_wrong_side_fixed.stan
