# Writes R's designs for new rows and its cross-validation, on the command's test data: Rscript scripts/after-references.R
# It needs the packages loo and jsonlite.
library(splines)
folder <- "envelope-fit/tests/data"
d <- read.csv(file.path(folder, "trial.csv"), row.names = 1, check.names = FALSE)
invisible(Sys.setlocale("LC_COLLATE", "C"))
# These lie beyond the data, and lack the first level of each factor.
new <- data.frame(x = c(-4, 0.1, 3.5), z = c(0.5, 4, 12), g = c("c", "b", "c"), h = "yes", k = 10, n = c(2, 9, 30), seen = 1)

design <- function(terms, subset = "n > 0") {
  formula <- paste("level ~", terms)
  frame <- do.call(model.frame, list(as.formula(formula), d, subset = str2lang(subset), drop.unused.levels = TRUE))
  x <- model.matrix(terms(frame), frame)
  right <- delete.response(terms(frame))
  x_new <- model.matrix(right, model.frame(right, new, xlev = .getXlevels(terms(frame), frame)))
  list(formula = formula, subset = subset, rows = nrow(x), names = I(colnames(x)),
       checks = I(drop(sin(seq_len(nrow(x))) %*% x)), predictions = I(drop(x_new %*% cos(seq_len(ncol(x))))))
}
designs <- c(
  lapply(c(
    "g/x", "g/h/x - 1", "(g + h)/(x + z)", "g + h %in% g", "(x + z) %in% (g + h)", "x * h %in% g",
    "scale(x) + h", "scale(z, scale = FALSE) * g", "scale(n, center = F) + scale(x, center = 1, scale = 2)",
    "poly(x, 3) + z", "poly(n, degree = 2) * g", "poly(x, 1):h", "poly(x, 2, raw = TRUE):poly(n, 2, raw = T)",
    "poly(log(n), 8)", "ns(x, 4) + h", "ns(z, df = 1)", "ns(z, df = 2):g", "splines::ns(n, df = 3, intercept = TRUE) - 1",
    "ns(x, knots = c(0.5, -0.2), Boundary.knots = c(-1, 1))", "ns(x, 9)",
    "I(x > 0 & h == 'yes') + I(!seen | z < 3)", "(x > 0 | n < 8) * g", "x > 0", "!seen",
    "I(g %in% c('b', 'c')) + I(n %in% c(5:9, 12))", "factor(k) + relevel(factor(g), 'c')"
  ), design),
  list(
    design("g + scale(x)", "g != 'A'"), design("poly(x, 2) + ns(n, 3)", "z > 3 & (h == 'yes' | x > 0)"),
    design("x", "!is.na(z) & !(h %in% 'no')"), design("x", "z < 5 | x > 0")
  )
)

# Draws that the test can make again, from evenly spread quantiles.
left_out <- function(family, count, centres, spreads, log_likelihood) {
  draws <- sapply(seq_along(centres), function(k) centres[k] + spreads[k] * qnorm((seq_len(count) * sqrt(c(2, 3, 5)[k])) %% 1))
  values <- t(apply(draws, 1, log_likelihood))
  result <- suppressWarnings(loo::loo(values, r_eff = rep(1, nrow(d))))
  list(family = family, count = count, centres = centres, spreads = spreads,
       elpd = result$estimates["elpd_loo", 1], se = result$estimates["elpd_loo", 2], p_loo = result$estimates["p_loo", 1],
       pointwise = unname(result$pointwise[, "elpd_loo"]), pareto_k = unname(result$diagnostics$pareto_k), object = result)
}
of_counts <- function(b) dpois(d$count, exp(b[1] + b[2] * d$x), log = TRUE)
loos <- list(
  left_out("poisson", 4000, c(1.8, 0.7), c(0.05, 0.05), of_counts),
  left_out("poisson", 101, c(1.8, 0.7), c(0.3, 0.3), of_counts),
  left_out("gaussian", 1000, c(8, 6, 4), c(0.8, 0.9, 0.2), function(b) dnorm(d$count, b[1] + b[2] * d$x, exp(b[3] / 2), log = TRUE))
)
ranked <- loo::loo_compare(lapply(loos, function(own) own$object))
answers <- list(
  new = paste0(capture.output(write.csv(new, row.names = FALSE)), "\n", collapse = ""), designs = designs,
  loo = lapply(loos, function(own) own[names(own) != "object"]),
  ranking = list(elpd_diff = unname(ranked[, "elpd_diff"]), se_diff = unname(ranked[, "se_diff"]))
)
writeLines(jsonlite::toJSON(answers, auto_unbox = TRUE, digits = NA, pretty = TRUE), file.path(folder, "after.json"))
