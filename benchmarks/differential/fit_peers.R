# Fit each job in a JSON file, and write its answer to the job's own path.
#
# An answer is {error}, or the log-likelihood, any warnings and the package's variance parameters:
#   terms       each random term's factor, effects and covariance matrix
#   matrices    mmrm's residual covariance for each group
#   sigma       the residual SD, or lme4's root of the dispersion
#   serial, variance        nlme's correlation and variance parameters
#   theta, dispersion, inflation        the parameter vectors of glmmTMB and mmrm
suppressMessages({
  library(nlme)
  library(lme4)
  library(glmmTMB)
  library(mmrm)
  library(ordinal)
})
CPU_SECONDS <- 10

term <- function(factor, effects, matrix) {
  list(factor = factor, effects = I(effects), matrix = matrix(c(matrix), nrow(matrix)))
}

terms_of <- function(effects, matrices) unname(Map(term, names(effects), effects, matrices))

estimates <- list(
  lme4 = function(fit) {
    list(terms = terms_of(getME(fit, "cnms"), lme4::VarCorr(fit)), sigma = sigma(fit))
  },
  nlme = function(fit) {
    parts <- fit$modelStruct
    relative <- if (!is.null(parts$reStruct)) as.matrix(parts$reStruct)
    variance <- if (length(coef(parts$varStruct))) coef(parts$varStruct, FALSE, allCoef = TRUE)
    list(
      terms = terms_of(lapply(relative, rownames), lapply(relative, `*`, fit$sigma^2)),
      sigma = fit$sigma,
      serial = I(as.numeric(if (!is.null(parts$corStruct)) coef(parts$corStruct, FALSE))),
      variance = I(as.numeric(variance))
    )
  },
  mmrm = function(fit) {
    matrices <- if (is.list(fit$cov)) fit$cov else list(fit$cov)
    list(matrices = unname(lapply(matrices, unname)), theta = I(unname(fit$theta_est)))
  },
  glmmTMB = function(fit) {
    values <- fit$obj$env$parList(fit$fit$par, fit$fit$parfull)
    list(
      terms = terms_of(fit$modelInfo$reTrms$cond$cnms, glmmTMB::VarCorr(fit)$cond),
      theta = I(values$theta),
      dispersion = I(values$betadisp),
      inflation = I(values$betazi)
    )
  },
  ordinal = function(fit) {
    # clmm swaps the names of two factors with equally many levels, but not in its list of factors.
    matrices <- setNames(ordinal::VarCorr(fit), names(fit$gfList)[attr(fit$gfList, "assign")])
    list(terms = terms_of(lapply(matrices, rownames), matrices))
  }
)

prepare <- function(text) {
  data <- read.csv(text = text)
  data <- data[order(data$id, data$visit), ]
  labels <- c("id", "site", "item", "arm")
  data[labels] <- lapply(data[labels], factor)
  transform(data, occasion = factor(visit), position = numFactor(week))
}

answer <- function(job) {
  warnings <- character()
  note <- function(condition) {
    warnings <<- c(warnings, conditionMessage(condition))
    invokeRestart("muffleWarning")
  }
  setTimeLimit(cpu = CPU_SECONDS, transient = TRUE)
  on.exit(setTimeLimit())
  tryCatch({
    data <- prepare(job$data)
    fit <- withCallingHandlers(suppressMessages(eval(str2lang(job$call))), warning = note)
    # glmmTMB's logLik() hides the value when the Hessian is in doubt.
    loglik <- if (job$peer == "glmmTMB") -fit$fit$objective else as.numeric(logLik(fit))
    found <- c(list(loglik = loglik, warnings = I(unique(warnings))), estimates[[job$peer]](fit))
    if (any(rapply(found, function(x) is.numeric(x) && !all(is.finite(x))))) {
      stop("some estimates are not finite")
    }
    found
  }, error = function(condition) list(error = conditionMessage(condition)))
}

for (job in jsonlite::read_json(commandArgs(trailingOnly = TRUE))) {
  partial <- paste0(job$path, ".part")
  jsonlite::write_json(answer(job), partial, auto_unbox = TRUE, digits = I(17))
  file.rename(partial, job$path)
}
