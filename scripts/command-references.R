# Writes the command's test data, and R's answers for them: Rscript scripts/command-references.R
# It needs the packages MASS, survival, posterior and jsonlite.
folder <- "envelope-fit/tests/data"
set.seed(1)
n <- 80
d <- data.frame(
  x = round(rnorm(n), 2), z = round(runif(n, 1, 9), 1), g = sample(c("b", "A", "c"), n, TRUE),
  h = sample(c("no", "yes"), n, TRUE), k = sample(c(2, 10, 0.5), n, TRUE), n = sample(5:20, n, TRUE),
  `dose (mg)` = sample(1:30, n, TRUE), check.names = FALSE
)
eta <- 0.3 + 0.8 * d$x - 0.6 * (d$g == "b")
d$outcome <- ifelse(runif(n) < plogis(eta), "well", "ill")
d$hits <- rbinom(n, d$n, plogis(eta))
d$count <- rnbinom(n, size = 2, mu = d$n * exp(eta - 1))
d$level <- round(1000 + 3 * eta + rt(n, 3), 2)
d$time <- round(rweibull(n, 1.6, 50 * exp(eta)), 1) + 0.1
d$seen <- rbinom(n, 1, 0.8)
d$hidden <- 1 - d$seen
d$share <- round(rbeta(n, 9 * plogis(eta), 9 * plogis(-eta)), 4)
d$z[c(3, 17)] <- NA
d$h[40] <- NA
write.csv(d, file.path(folder, "trial.csv"))
d <- read.csv(file.path(folder, "trial.csv"), row.names = 1, check.names = FALSE)
invisible(Sys.setlocale("LC_COLLATE", "C"))

design <- function(formula) {
  frame <- model.frame(formula, d, drop.unused.levels = TRUE)
  x <- model.matrix(terms(frame), frame)
  list(formula = formula, rows = nrow(x), names = I(colnames(x)), checks = I(drop(sin(seq_len(nrow(x))) %*% x)))
}
pieces <- c("x", "z", "g", "h", "factor(k)", "log(z)", "`dose (mg)`", "I(x^2/2)", "I(abs(x) >= 0.5)",
            "I(g != 'b')", "relevel(factor(k), ref = '10')")
random_terms <- function(depth) {
  if (depth == 0) return(sample(pieces, 1))
  sprintf("(%s %s %s)", random_terms(depth - 1), sample(c("+", ":", "*"), 1), random_terms(sample(depth, 1) - 1))
}
count <- as.integer(Sys.getenv("ENVELOPE_FORMULAS", "30"))
formulas <- c(
  "level ~ 1", "level ~ g*h - 1", "level ~ x:g + h:g", "level ~ (x + g + h)^2 - x:h", "level ~ 0 + x + x:g",
  "cbind(hits, n - hits) ~ . - count",
  replicate(count, paste("level ~", random_terms(sample(3, 1)), sample(c("", "- 1"), 1)))
)

fit <- function(formula, options, model, parameters = NULL, estimates = coef(model)) {
  list(formula = formula, options = options, modes = as.list(estimates), parameters = as.list(parameters))
}
tight <- glm.control(epsilon = 1e-14, maxit = 200)
by_glm <- function(formula, options, family, parameters = function(model) NULL) {
  model <- glm(as.formula(formula), family, d, control = tight)
  fit(formula, options, model, parameters(model))
}
by_optim <- function(formula, options, start, names, log_density) {
  frame <- model.frame(as.formula(formula), d)
  x <- model.matrix(as.formula(formula), frame)
  own <- seq_len(ncol(x))
  cost <- function(p) -sum(log_density(model.response(frame), drop(x %*% p[own]), exp(p[-own])))
  for (round in 1:3) {
    start <- optim(start, cost, method = "BFGS", control = list(reltol = 1e-16, ndeps = start * 0 + 1e-5))$par
  }
  fit(formula, options, NULL, setNames(exp(start[-own]), names), setNames(start[own], colnames(x)))
}
dispersion <- function(model) c(dispersion = 1 / MASS::gamma.shape(model, it.lim = 99, eps.max = 1e-12)$alpha)
weighted <- lm(level ~ x + g, d, weights = n)
counts <- MASS::glm.nb(count ~ x + g + offset(log(n)), d, control = glm.control(1e-12, 200))
times <- survival::survreg(survival::Surv(time, seen) ~ x + g, d)
floored <- survival::survreg(survival::Surv(level, seen, type = "left") ~ x, d, dist = "gaussian")
fits <- list(
  by_glm("I(outcome == 'well') ~ x*h + g + log(z)", "--family binomial", binomial),
  by_glm("cbind(hits, n - hits) ~ x + factor(k)", "--family binomial --link probit", binomial("probit")),
  by_glm("cbind(hits, n - hits) ~ x + g", "--family binomial --link cauchit --method nuts", binomial("cauchit")),
  fit("I(hits/n) ~ x", "--family binomial --link cloglog --weights n",
      glm(hits / n ~ x, binomial("cloglog"), d, weights = n, control = tight)),
  by_glm("count ~ x + g - 1 + offset(log(n))", "--family poisson", poisson),
  by_glm("time ~ x + g", "--family gamma --link log", Gamma("log"), dispersion),
  by_glm("z ~ x + g", "--family Gamma", Gamma, dispersion),
  by_glm("time ~ x", "--family inverse_gaussian --method nuts", inverse.gaussian("log"),
         function(model) c(dispersion = deviance(model) / n)),
  fit("level ~ x + g", "--weights n", weighted),
  fit("count ~ x + g + offset(log(n))", "--family negative_binomial", counts, c(theta = counts$theta)),
  fit("time ~ x + g", "--family weibull --obs event=seen", times, c(shape = 1 / times$scale)),
  fit("level ~ x", "--family tobit --obs censored=hidden", floored, c(sigma = floored$scale)),
  by_optim("level ~ x", "--family student_t --method nuts", c(1000, 2, 1, 0), c("nu", "sigma"),
           function(y, eta, p) dt((y - eta) / p[2], p[1], log = TRUE) - log(p[2])),
  by_optim("share ~ x", "--family beta --method nuts", c(0, 0.5, 2), "phi",
           function(y, eta, p) dbeta(y, p * plogis(eta), p * plogis(-eta), log = TRUE))
)
fits[[1]]$formula <- "outcome ~ x*h + g + log(z)"

quasi <- function(formula, options, family, weights = rep(1, n)) {
  formula_in_r <- as.formula(formula, env = environment())
  model <- summary(glm(formula_in_r, family, d, weights = weights, control = tight))
  list(formula = formula, options = options, dispersion = model$dispersion, freedom = model$df.residual,
       modes = I(unname(coef(model)[, 1])), errors = I(unname(coef(model)[, 2])))
}
quasi_fits <- list(
  quasi("count ~ x + g + offset(log(n))", "--family quasipoisson", quasipoisson),
  quasi("I(count/n) ~ x", "--family quasipoisson --weights n*seen", quasipoisson, d$n * d$seen),
  quasi("cbind(hits, n - hits) ~ h + z", "--family quasibinomial", quasibinomial),
  quasi("cbind(hits, n - hits) ~ h", "--family quasibinomial --link cloglog", quasibinomial("cloglog")),
  quasi("cbind(hits, n - hits) ~ h", "--family quasibinomial --link cauchit --method nuts", quasibinomial("cauchit")),
  quasi("share ~ x", "--family quasibinomial --link probit", quasibinomial("probit"))
)

# Chains that the test can make again: sines, with and without drift and unequal spreads.
chains <- function(speed, shift, spread) {
  draws <- outer(1:201, 1:3, function(i, j) sin(speed * i^1.5 + j) * spread^j + shift * j)
  list(speed = speed, shift = shift, spread = spread, rhat = posterior::rhat(draws),
       ess_bulk = posterior::ess_bulk(draws), ess_tail = posterior::ess_tail(draws))
}
answers <- list(
  designs = lapply(formulas, design), fits = fits, quasi = quasi_fits,
  least_squares = list(errors = coef(summary(weighted))[, 2], variance = sigma(weighted)^2, freedom = weighted$df.residual),
  chains = list(chains(7, 0, 1), chains(0.02, 0, 1), chains(0.3, 0.4, 1), chains(0.05, 0, 2))
)
writeLines(jsonlite::toJSON(answers, auto_unbox = TRUE, digits = NA, pretty = TRUE), file.path(folder, "answers.json"))
