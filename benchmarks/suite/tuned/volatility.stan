// The series is non-centred: the parameters are its innovations.
data {
  int T;
  vector[T] y;
}
transformed data {
  vector[T] squares = square(y);
}
parameters {
  real mu;
  real<lower=0, upper=1> phi_star;
  real<lower=0> tau;
  vector[T] z;
}
transformed parameters {
  real phi = 2 * phi_star - 1;
  real sigma = inv_sqrt(tau);
}
model {
  vector[T] h = sigma * z;
  h[1] /= sqrt(1 - square(phi));
  for (t in 2:T) h[t] += phi * h[t - 1];
  target += -0.5 * (T * mu + sum(h) + exp(-mu) * dot_product(squares, exp(-h)));
  z ~ std_normal();
  mu ~ normal(0, sqrt(10));
  phi_star ~ beta(20, 1.5);
  tau ~ gamma(2.5, 0.025);
}
