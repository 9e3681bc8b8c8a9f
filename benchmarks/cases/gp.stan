data {
  int<lower=1> N;
  array[N] real x;
  vector[N] y;
}
parameters {
  real<lower=0> amplitude;
  real<lower=0> length_scale;
  real<lower=0> sigma;
}
model {
  matrix[N, N] K = add_diag(gp_exp_quad_cov(x, amplitude, length_scale), square(sigma));
  amplitude ~ normal(0, 1);
  length_scale ~ inv_gamma(5, 5);
  sigma ~ lognormal(-1, 0.5);
  y ~ multi_normal_cholesky(zeros_vector(N), cholesky_decompose(K));
}
