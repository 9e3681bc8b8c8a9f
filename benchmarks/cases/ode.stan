// A dose absorbed from the gut and cleared by a saturable enzyme.
functions {
  vector kinetics(real t, vector amount, real absorption, real capacity, real half_saturation) {
    real absorbed = absorption * amount[1];
    return [-absorbed, absorbed - capacity * amount[2] / (half_saturation + amount[2])]';
  }
}
data {
  int<lower=1> N;
  array[N] real times;
  vector[N] y;
}
parameters {
  real<lower=0> absorption;
  real<lower=0> capacity;
  real<lower=0> half_saturation;
  real<lower=0> sigma;
}
model {
  array[N] vector[2] amount = ode_rk45(kinetics, [10, 0]', 0, times, absorption, capacity, half_saturation);
  absorption ~ lognormal(0, 0.3);
  capacity ~ lognormal(0.5, 0.3);
  half_saturation ~ lognormal(1, 0.3);
  sigma ~ lognormal(-1, 0.3);
  y ~ normal(amount[:, 2], sigma);
}
