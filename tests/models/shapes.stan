// Every kind of container. Each cell has its own prior mean, so a cell that meets another's truth fails at once.
data {
  int<lower=0> N;
  matrix[N, 3] empty;
  real ceiling;
  tuple(real, array[2] int) settings;
  real y;
}
parameters {
  vector[1] single;
  vector[N] none;
  real<upper=ceiling> unbounded;
  real<offset=1e9> huge;
  simplex[3] shares;
  sum_to_zero_vector[4] contrast;
  matrix[2, 3] grid;
  array[3] vector[2] rows_of;
  tuple(real, vector[2]) pair;
  array[2, 2] tuple(real, real) pairs;
  complex root;
  complex_matrix[2, 2] roots;
  cholesky_factor_corr[3] L;
}
transformed parameters {
  corr_matrix[3] Omega = multiply_lower_tri_self_transpose(L);
  real total = sum(contrast);
}
model {
  single ~ normal(settings.1, settings.2[2]);
  none ~ std_normal();
  unbounded ~ std_normal();
  huge ~ normal(1e9, 1);
  shares ~ dirichlet([2, 6, 20]);
  contrast ~ std_normal();
  for (i in 1:2) {
    for (j in 1:3) {
      grid[i, j] ~ normal(10 * i + 3 * j, 1);
      rows_of[j, i] ~ normal(10 * j + 3 * i, 1);
    }
    for (j in 1:2) {
      pairs[i, j].1 ~ normal(10 * i + 3 * j, 1);
      pairs[i, j].2 ~ normal(-10 * i - 3 * j, 1);
      get_real(roots[i, j]) ~ normal(10 * i + 3 * j, 1);
      get_imag(roots[i, j]) ~ normal(-10 * i - 3 * j, 1);
    }
  }
  pair.1 ~ normal(-5, 1);
  pair.2 ~ normal([5, 10], 1);
  get_real(root) ~ normal(3, 1);
  get_imag(root) ~ normal(-3, 1);
  L ~ lkj_corr_cholesky(3);
  y ~ normal(single[1] + unbounded, 1);
}
