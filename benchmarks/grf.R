# Fit grf to the CSV files in a folder; write its predictions and CPU seconds there.
suppressMessages(library(grf))
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
trees <- as.integer(arguments[2])
read <- function(name) as.matrix(read.csv(name, header = FALSE))
X <- read("X.csv"); y <- read("y.csv")[, 1]; w <- read("w.csv")[, 1]; new <- read("new.csv")
chance <- if (file.exists("chance.csv")) unname(drop(read("chance.csv"))) else NULL
timed <- function(work) sum(system.time(work)[1:2])

fit <- timed(forest <- if (max(w) > 1) {
  multi_arm_causal_forest(X, y, factor(w), W.hat = chance, num.trees = trees, num.threads = 1, seed = 1)
} else {
  causal_forest(X, y, w, W.hat = chance, num.trees = trees, num.threads = 1, seed = 1)
})
seconds <- c(fit, timed(predict(forest, new, num.threads = 1)))
result <- predict(forest, new, estimate.variance = TRUE, num.threads = 1)
write(c(result$predictions), "effect.txt", 1)
write(sqrt(c(result$variance.estimates)), "stderr.txt", 1)
write(seconds, "seconds.txt", 1)
