# Simulates CSV files as R writes them, and records glm()'s answers: Rscript scripts/glm-references.R
# It needs the package jsonlite.
folder <- "envelope-cli/tests/data/raw"
dir.create(folder, showWarnings = FALSE)
invisible(Sys.setlocale("LC_COLLATE", "C"))
set.seed(1)

# The fit is of the file as it is read back, so that text levels are in byte order.
fit <- function(file, data, formula, family) {
  path <- file.path(folder, file)
  write.csv(data, path)
  data <- read.csv(path, row.names = 1, stringsAsFactors = TRUE)
  model <- glm(as.formula(formula), family, data, control = glm.control(epsilon = 1e-14, maxit = 200))
  table <- coef(summary(model))
  answers <- list(formula = formula, family = family$family, link = family$link, rows_used = nobs(model),
                  names = rownames(table), estimates = table[, 1], standard_errors = table[, 2])
  setNames(list(answers), file)
}

# A numeric factor, row names that do not start at 1, and missing values.
n <- 150
births <- data.frame(age = sample(14:45, n, TRUE), weight = round(rnorm(n, 130, 30)),
                     group = sample(3, n, TRUE), smoke = rbinom(n, 1, 0.4), row.names = 84 + seq_len(n))
births$low <- with(births, rbinom(n, 1, plogis(1 - 0.02 * weight + 0.4 * group + smoke)))
births$weight[c(5, 60)] <- NA

# A response in words.
patients <- data.frame(age = sample(30:75, n, TRUE), pressure = round(rnorm(n, 130, 18)), dip = round(rexp(n), 1))
patients$ill <- with(patients, ifelse(runif(n) < plogis(0.03 * pressure + dip - 5), "Yes", "No"))

# Levels whose order in the file is not their byte order.
looms <- expand.grid(run = 1:9, tension = c("L", "M", "H"), wool = c("A", "B"))
looms$breaks <- rpois(nrow(looms), 40 - 6 * as.integer(looms$tension) - 3 * as.integer(looms$wool))

fits <- c(
  fit("births.csv", births, "low ~ age + weight + factor(group) + smoke", binomial()),
  fit("patients.csv", patients, "ill ~ age + pressure + dip", binomial()),
  fit("looms.csv", looms, "breaks ~ wool + tension", poisson())
)
writeLines(jsonlite::toJSON(fits, auto_unbox = TRUE, digits = NA, pretty = TRUE), file.path(folder, "fits.json"))
