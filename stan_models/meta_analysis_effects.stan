// The parameters of a random-effects meta-analysis, in which mu ~ normal(mu_mean, 1) and theta ~ normal(mu, tau).
//
// The including program gives each group a rough estimate of its effect, `guess`, with a variance, `guess_variance`.
// If those were the whole likelihood, mu given tau, and theta given both, would be normal. Sampling them in units of
// those normals leaves no funnel, whether the groups say much or little. The posterior does not depend on the guesses.
parameters {
  real<lower=0> tau;
  real z_mu;
  vector[n_groups] z_theta;
}
transformed parameters {
  real mu;
  vector[n_groups] theta;
  {
    vector[n_groups] precision = inv(square(tau) + guess_variance);
    real mu_variance = inv(1 + sum(precision));
    mu = mu_variance * (mu_mean + dot_product(precision, guess)) + sqrt(mu_variance) * z_mu;

    vector[n_groups] weight = square(tau) * precision;
    vector[n_groups] theta_variance = weight .* guess_variance;
    theta = mu + weight .* (guess - mu) + sqrt(theta_variance) .* z_theta;
    jacobian += 0.5 * (log(mu_variance) + sum(log(theta_variance)));
  }
}
