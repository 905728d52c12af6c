// Non-centred effects; each trial's level is taken midway between its arms.
data {
  int N;
  array[N] int nc, nt, rc, rt;
}
parameters {
  real d;
  real<lower=0, upper=2> sigma;
  vector[N] level, z;
}
model {
  vector[N] half = 0.5 * d + 0.5 * sigma * z;
  vector[N] mu = level - half;
  rc ~ binomial_logit(nc, mu);
  rt ~ binomial_logit(nt, level + half);
  mu ~ normal(0, 100);
  z ~ std_normal();
  d ~ normal(0, 100);
}
