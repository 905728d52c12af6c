// The covariance is integrated out, which leaves three dimensions, and is redrawn.
functions {
  matrix scatter(real beta, real Q, real G, real VN, real VF, vector time, matrix y) {
    real a = beta / VN;
    real b = (beta + Q) / VF;
    real fast = -(a + b + sqrt(square(a - b) + 4 * a * beta / VF)) / 2;
    real slow = a * Q / VF / fast;
    real near = G / Q + G / beta;
    real far = G / Q;
    real near_slow = (G / VN + fast * near) / (slow - fast);
    real far_slow = fast * far / (slow - fast);
    matrix[2, 2] weights = [[near_slow, far_slow], [-near - near_slow, -far - far_slow]];
    matrix[rows(y), 2] level = rep_matrix([near, far], rows(y)) + exp(time * [slow, fast]) * weights;
    return crossprod(y - log(level));
  }
}
data {
  int N;
  real VN, VF;
  vector[N] time;
  matrix[N, 2] y;
  matrix[2, 2] S;
}
parameters {
  real<lower=0, upper=10> beta;
  real<lower=11, upper=17> Q;
  real<lower=281, upper=482> G;
}
model {
  target += -0.5 * (N + 4) * log_determinant(S + scatter(beta, Q, G, VN, VF, time, y));
}
generated quantities {
  matrix[2, 2] Sigma = inv_wishart_rng(N + 4, S + scatter(beta, Q, G, VN, VF, time, y));
  real tau_near = Sigma[1, 1];
  real tau_far = Sigma[2, 2];
  real tau_near_far = Sigma[1, 2];
}
