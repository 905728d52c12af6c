// One vectorised normal cdf of the signed predictor, with the covariates made orthogonal.
data {
  int N, P;
  vector[N] y;
  matrix[N, P] X;
}
transformed data {
  matrix[N, P + 1] design = diag_pre_multiply(2 * y - 1, append_col(rep_vector(1, N), X));
  matrix[N, P + 1] Q = qr_thin_Q(design) * sqrt(N);
  matrix[P + 1, P + 1] back = inverse(qr_thin_R(design) / sqrt(N));
}
parameters {
  vector[P + 1] theta;
}
model {
  target += std_normal_lcdf(Q * theta);
  target += normal_lupdf(back * theta | 0, 10);
}
generated quantities {
  real alpha = back[1] * theta;
  vector[P] beta = back[2:] * theta;
}
