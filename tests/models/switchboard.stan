// A normal model whose data switch on the troubles that the tests need, so that one build serves them all.
data {
  int<lower=0> N;
  vector[N] y;
  int<lower=0, upper=1> flat;
  int<lower=0, upper=1> mirrored;
  real fail_above;
  real hang_above;
  real crash_above;
  int<lower=0> chatter;
}
transformed data {
  for (line in 1:chatter) {
    print("a line of chatter that is about sixty characters long, no. ", line);
  }
  real spin = 0;
  while (y[1] > hang_above) {
    spin += 1;
    print("still here ", spin);
  }
  if (y[1] > crash_above) {
    reject("y[1] is out of range");
  }
}
parameters {
  real mu;
  real<lower=0> sigma;
}
transformed parameters {
  real centre = mirrored ? 10 * abs(mu) + 5 * abs(mu) ^ 0.5 : mu;
}
model {
  if (y[1] > fail_above) {
    reject("y[1] is too large: ", y[1]);
  }
  if (!flat) {
    mu ~ normal(0, 1);
  }
  sigma ~ lognormal(0, 0.3);
  y ~ normal(centre, sigma);
}
generated quantities {
  int is_positive = mu > 0;
  real steps = floor(2 * sigma);
  real root = sqrt(mu);
  vector[N] log_lik;
  for (n in 1:N) {
    log_lik[n] = normal_lpdf(y[n] | centre, sigma);
  }
}
