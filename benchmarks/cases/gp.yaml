model: gp.stan
data: {N: 40}
simulator:
  covariates:
    x[N]: uniform(0, 10)
  prior:
    amplitude: half_normal(1)
    length_scale: inv_gamma(5, 5)
    sigma: lognormal(-1, 0.5)
  likelihood:
    y: multi_normal(zeros_vector(N), add_diag(gp_exp_quad_cov(x, amplitude, length_scale), sigma ^ 2))
