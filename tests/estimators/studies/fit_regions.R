# Run in a folder that GwasStudy.export wrote. It writes pcgmm.csv and coloc.csv to the folder that it is given.
library(coloc)
library(MendelianRandomization)

out <- commandArgs(trailingOnly = TRUE)[1]
datasets <- read.csv("datasets.csv")
estimates <- verdicts <- NULL

for (row in seq_len(nrow(datasets))) {
  x <- read.delim(datasets$exposure[row])
  y <- read.delim(datasets$outcome[row])
  ld <- as.matrix(read.csv(datasets$ld[row]))
  dimnames(ld) <- list(x$SNP, x$SNP)

  input <- mr_input(x$beta, x$standard_error, y$beta, y$standard_error, correlation = ld)
  fit <- mr_pcgmm(input, nx = x$n[1], ny = y$n[1])
  estimates <- rbind(estimates, data.frame(dataset = datasets$dataset[row], estimate = fit@Estimate, se = fit@StdError))

  fine_map <- function(table) {
    scale <- if (is.null(table$n_cases)) list(type = "quant", sdY = 1) else list(type = "cc")
    common <- list(beta = table$beta, varbeta = table$standard_error^2, snp = table$SNP, N = table$n[1], LD = ld)
    runsusie(c(common, scale))
  }
  mapped <- lapply(list(x, y), fine_map)
  has_signal <- sapply(mapped, function(each) length(each$sets$cs) > 0)
  verdict <- paste0("H", sum(has_signal * 1:2))
  if (all(has_signal) && max(coloc.susie(mapped[[1]], mapped[[2]])$summary$PP.H4.abf) > 0.5) verdict <- "H4"
  verdicts <- rbind(verdicts, data.frame(dataset = datasets$dataset[row], verdict = verdict))
}

write.csv(estimates, file.path(out, "pcgmm.csv"), row.names = FALSE)
write.csv(verdicts, file.path(out, "coloc.csv"), row.names = FALSE)
