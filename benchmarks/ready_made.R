# The R side of ready_made.py. Usage: Rscript ready_made.R CASE TABLE.csv DRAWS OUT.csv
# Writes the draws with Midge's names for them, and prints the CPU seconds of the sampler's call.
arguments <- commandArgs(TRUE)
d <- read.csv(arguments[2])
N <- as.integer(arguments[3])
set.seed(1)

seconds <- NA
timed <- function(package, call) {
  suppressMessages(library(package, character.only = TRUE))
  capture.output(time <- system.time(result <- call))
  seconds <<- time[["user.self"]] + time[["sys.self"]]
  result
}
named <- function(draws, names) `colnames<-`(as.matrix(draws)[, seq_along(names)], names)
with_sd <- function(draws) cbind(draws[, -ncol(draws)], sqrt(draws[, ncol(draws)]))
slopes <- paste0("x", 1:5)
betas <- c("Intercept", slopes)
terms <- function(response) reformulate(slopes, response)
bayesm_run <- list(R = N + 1000, nprint = 0)
warm <- -(1:1000)

group_draws <- function(means, covariances) {
  sds <- sqrt(covariances[, c(1, 4)])
  named(cbind(means, sds, covariances[, 2] / sds[, 1] / sds[, 2]),
        c("Intercept", "x", "sd(Intercept | g)", "sd(x | g)", "cor(Intercept, x | g)"))
}
mixture_draws <- function(y, names) {
  prior <- list(ncomp = 2, A = matrix(0.01), nu = 4, V = 4 * diag(ncol(y)), a = c(2, 2))
  fit <- timed("bayesm", rnmixGibbs(list(y = y), prior, bayesm_run))$nmix
  rows <- sapply(seq_len(N) + 1000, function(r) {
    parts <- fit$compdraw[[r]]
    means <- sapply(parts, function(part) part$mu[1])
    sds <- sapply(parts, function(part) sqrt(solve(tcrossprod(part$rooti))[1, 1]))
    ranking <- order(means)
    c(fit$probdraw[r, ranking[1]], means[ranking], sds[ranking])
  })
  named(t(rows), c("weights[1]", names))
}
jags <- function(text, data, nodes) {
  suppressMessages(library(rjags))
  model <- jags.model(textConnection(text), data, list(.RNG.name = "base::Mersenne-Twister",
                      .RNG.seed = 1), n.adapt = 0, quiet = TRUE)
  timed("rjags", {
    adapt(model, 1000, end.adaptation = TRUE, progress.bar = "none")
    coda.samples(model, nodes, N, progress.bar = "none")[[1]]
  })
}

draws <- switch(arguments[1],
  softdrink = named(with_sd(timed("MCMCpack", MCMCregress(time ~ cases + distance, d, mcmc = N,
    B0 = 1e-4, c0 = 0.02, d0 = 0.02))), c("Intercept", "cases", "distance", "sigma")),
  linear = named(with_sd(timed("MCMCpack", MCMCregress(terms("normal"), d, mcmc = N, B0 = 0.01,
    c0 = 0.02, d0 = 0.02))), c(betas, "sigma")),
  censored = named(with_sd(timed("MCMCpack", MCMCtobit(terms("tobit"), d, mcmc = N, B0 = 0.01,
    c0 = 0.02, d0 = 0.02))), c(betas, "sigma")),
  robust = named(jags("model {
      for (i in 1:length(y)) { y[i] ~ dt(inprod(X[i, ], b), 1 / sigma^2, nu) }
      for (j in 1:6) { b[j] ~ dnorm(0, 0.01) }
      nu ~ dgamma(2, 0.1) T(1,)
      sigma ~ dexp(0.5)
    }", list(y = d$heavy, X = model.matrix(terms("heavy"), d)), c("b", "nu", "sigma")),
    c(betas, "nu", "sigma")),
  quantile = named(timed("MCMCpack", MCMCquantreg(terms("normal"), d, tau = 0.75, mcmc = N,
    B0 = 0.01)), betas),
  logistic = named(timed("MCMCpack", MCMClogit(terms("logit"), d, mcmc = N, B0 = 0.01)), betas),
  probit = named(timed("MCMCpack", MCMCprobit(terms("probit"), d, mcmc = N, B0 = 0.01)), betas),
  poisson = named(timed("MCMCpack", MCMCpoisson(terms("count"), d, mcmc = N, B0 = 0.01)), betas),
  ordered = {
    fit <- timed("MCMCpack", MCMCoprobit(terms("grade"), d, mcmc = N, B0 = 0.01, tune = 0.1))
    named(cbind(fit[, 2:6], cbind(0, fit[, 7:8]) - as.vector(fit[, 1])),
          c(slopes, "1 | 2", "2 | 3", "3 | 4"))
  },
  negative_binomial = {
    fit <- timed("MCMCpack", MCMCnegbin(terms("spread"), d, mcmc = N, B0 = 0.01))
    named(cbind(as.matrix(fit), as.vector(attr(fit, "rho.store"))), c(betas, "size"))
  },
  negative_binomial_bayesm = {
    alpha <- 1  # bayesm 3.1-5 reads this start from the workspace
    fit <- timed("bayesm", rnegbinRw(list(y = d$spread, X = model.matrix(terms("spread"), d)),
      list(A = 0.01 * diag(6), a = 0.5, b = 0.1), bayesm_run))
    named(cbind(fit$betadraw, fit$alphadraw)[warm, ], c(betas, "size"))
  },
  multinomial = {
    d$kind <- factor(d$kind)
    fit <- timed("MCMCpack", MCMCmnl(terms("kind"), "1", d, mcmc = N, B0 = 0.01))
    named(fit, paste0(rep(betas, each = 2), c(" (2)", " (3)")))
  },
  choice = {
    data <- list(p = 4, y = (which(d$chosen == 1) - 1) %% 4 + 1, X = as.matrix(d[slopes]))
    fit <- timed("bayesm", rmnlIndepMetrop(data, list(A = 0.01 * diag(5)), bayesm_run))
    named(fit$betadraw[warm, ], slopes)
  },
  hierarchical_linear = {
    units <- lapply(split(d, d$g), function(u) list(y = u$y, X = cbind(1, u$x)))
    prior <- list(A = matrix(1e-6), nu.e = 1e6, ssq = rep(1, length(units)), nu = 3, V = diag(2))
    fit <- timed("bayesm", rhierLinearModel(list(regdata = units), prior, bayesm_run))
    group_draws(fit$Deltadraw[warm, ], fit$Vbetadraw[warm, ])
  },
  hierarchical_logit = {
    units <- lapply(split(d, d$g), function(u) {
      list(y = 2 - u$binary, X = cbind(1, u$x) %x% c(1, 0))
    })
    prior <- list(ncomp = 1, Amu = matrix(1e-6), nu = 3, V = diag(2))
    fit <- timed("bayesm", rhierMnlRwMixture(list(p = 2, lgtdata = units), prior, bayesm_run))
    parts <- lapply(fit$nmix$compdraw[warm], `[[`, 1)
    group_draws(t(sapply(parts, `[[`, "mu")),
                t(sapply(parts, function(part) solve(tcrossprod(part$rooti)))))
  },
  mixture = mixture_draws(as.matrix(d["a"]), c("means[1]", "means[2]", "sigma[1]", "sigma[2]")),
  mixture_2d = mixture_draws(as.matrix(d[c("a", "b")]),
    c("means[1, a]", "means[2, a]", "sigma[1, a]", "sigma[2, a]")),
  spatial = {
    fit <- timed("spBayes", {
      chain <- spLM(y ~ x, d, as.matrix(d[c("east", "north")]), cov.model = "exponential",
        starting = list(phi = 5, sigma.sq = 1, tau.sq = 0.5),
        tuning = list(phi = 0.5, sigma.sq = 0.08, tau.sq = 0.15),
        priors = list(beta.Norm = list(c(0, 0), 100 * diag(2)), phi.Unif = c(1, 30),
                      sigma.sq.IG = c(2, 1), tau.sq.IG = c(2, 0.5)),
        n.samples = N + 1000, verbose = FALSE)
    })
    # Recovering the coefficients is left out of the time, which favours spBayes.
    fit <- spRecover(fit, start = 1001, get.w = FALSE, verbose = FALSE)
    theta <- fit$p.theta.recover.samples
    named(cbind(fit$p.beta.recover.samples, sqrt(theta[, c("sigma.sq", "tau.sq")]),
                1 / theta[, "phi"]), c("Intercept", "x", "field_sd", "sigma", "range"))
  },
  coal = {
    Rcpp::cppFunction("NumericMatrix gibbs(NumericVector y, int draws) {
      int n = y.size(), k = n / 2;
      NumericVector total = cumsum(y), weight(n);
      NumericMatrix out(draws, 3);
      for (int r = -1000; r < draws; r++) {
        double first = R::rgamma(4 + total[k - 1], 1.0 / (1 + k));
        double second = R::rgamma(1 + total[n - 1] - total[k - 1], 1.0 / (2 + n - k));
        double ratio = log(first / second), top = -INFINITY, sum = 0;
        for (int t = 0; t < n; t++) {
          weight[t] = total[t] * ratio + (t + 1) * (second - first);
          if (weight[t] > top) top = weight[t];
        }
        for (int t = 0; t < n; t++) weight[t] = sum += exp(weight[t] - top);
        k = 1 + std::lower_bound(weight.begin(), weight.end(), unif_rand() * sum) - weight.begin();
        if (r >= 0) { out(r, 0) = first; out(r, 1) = second; out(r, 2) = k; }
      }
      return out;
    }")
    named(timed("Rcpp", gibbs(d$disasters, N)), c("rates[1]", "rates[2]", "change"))
  },
  coal_text = jags(Sys.getenv("COAL_MODEL"), list(y = d$disasters, n = nrow(d)),
    c("k", "lambda", "phi")),
  changepoint_counts = named(timed("MCMCpack", MCMCpoissonChange(disasters ~ 1, d, m = 1, c0 = 1,
    d0 = 0.5, mcmc = N)), paste0("rates[", 1:2, "]")),
  changepoint_means = named(timed("MCMCpack", MCMCregressChange(level ~ 1, d, m = 2, B0 = 0.1,
    c0 = 4, d0 = 4, mcmc = N)), paste0("means[", 1:3, "]"))
)
write.csv(as.matrix(draws), arguments[4], row.names = FALSE)
cat(seconds, "\n")
