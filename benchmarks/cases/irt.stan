// Test items that differ in difficulty and in how well they discriminate.
data {
  int<lower=1> P;
  int<lower=1> I;
  array[P, I] int<lower=0, upper=1> correct;
}
parameters {
  vector[P] ability;
  vector[I] difficulty;
  vector<lower=0>[I] discrimination;
}
model {
  ability ~ std_normal();
  difficulty ~ std_normal();
  discrimination ~ lognormal(0, 0.3);
  for (p in 1:P) {
    for (i in 1:I) {
      correct[p, i] ~ bernoulli_logit(discrimination[i] * (ability[p] - difficulty[i]));
    }
  }
}
