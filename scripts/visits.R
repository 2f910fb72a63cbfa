# Simulates the data of docs/analysis.md. Run it from the repository's root: Rscript scripts/visits.R
set.seed(1)
rows <- 400
age <- round(runif(rows, 18, 90))
care <- sample(c("control", "phone", "nurse"), rows, replace = TRUE)
years <- round(runif(rows, 0.5, 3), 1)
years[c(17, 230)] <- 0
effect <- c(control = 0, phone = -0.2, nurse = -0.6)[care]
rate <- exp(0.7 + ((age - 42) / 40)^2 + effect)
visits <- rnbinom(rows, size = 2, mu = years * rate)
write.csv(data.frame(visits, years, age, care), "docs/visits.csv", row.names = FALSE, quote = FALSE)
