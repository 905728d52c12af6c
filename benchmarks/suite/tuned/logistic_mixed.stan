// Non-centred effects, centred covariates and the fused GLM likelihood.
data {
  int N, J, P;
  array[N] int y, group;
  matrix[N, P] X;
}
transformed data {
  row_vector[P] centre = rep_row_vector(1.0 / N, N) * X;
  matrix[N, P] centred = X - rep_matrix(centre, N);
}
parameters {
  real level;
  vector[P] beta;
  real<lower=0, upper=10> sigma;
  vector[J] z;
}
transformed parameters {
  real alpha = level - centre * beta;
}
model {
  vector[J] a = level + sigma * z;
  y ~ bernoulli_logit_glm(centred, a[group], beta);
  z ~ std_normal();
  alpha ~ normal(0, 10);
  beta ~ normal(0, 10);
}
