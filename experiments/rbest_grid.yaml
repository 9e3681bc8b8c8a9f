# The qualification grid of the R package RBesT (Weber et al. 2021): twelve random-effects meta-analyses.
# The whole grid is 120,000 fits. Start with --n-sims 1000, or choose with --scenario.
data: {group_size: 40, mu_mean: 0}
simulator:
  prior:
    mu: normal(mu_mean, 1)
    tau: half_normal(tau_scale)
    theta[n_groups]: normal(mu, tau)
grid:
  groups:
    dense: {data: {n_groups: 10}}
    sparse: {data: {n_groups: 2}}
  family:
    binomial:
      model: ../stan_models/meta_analysis_binomial.stan
      data: {mu_mean: -1}
      simulator:
        likelihood:
          y: binomial_logit(group_size, theta)
    gaussian:
      model: ../stan_models/meta_analysis_gaussian.stan
      simulator:
        likelihood:
          y: normal(theta, 1 / sqrt(group_size))
    poisson:
      model: ../stan_models/meta_analysis_poisson.stan
      simulator:
        likelihood:
          y: poisson_log(theta + log(group_size))
  tau_scale: [0.5, 1]
quantities: [mu, tau]
fit: {draws: 1023}
bins: 64
n_sims: 10000
