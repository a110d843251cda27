x <- c(10, 20, 30)
columns <- list(
  ts = ts(x), years = ts(x, start = 2000), named = setNames(x, 3:1), asis = I(x),
  weeks = as.difftime(x, units = "weeks"),
  labelled = structure(x, label = "Score", class = c("labelled", "numeric")),
  table = table(rep(1:3, x)), scaled = scale(x, FALSE, 1),
  long = structure(x * 2^-1074, class = "integer64"),
  pair = cbind(a = x, b = 4:6), bare = matrix(c(x, 4:6), 3), words = matrix(letters[1:6], 3),
  inner = data.frame(x), day = setNames(as.Date("2024-01-01") + 0:2, 3:1),
  arm = addNA(factor(c("u", NA, "v"))),
  pain = structure(c(2, 1, 2), labels = c(mild = 1, bad = 2), class = "haven_labelled")
)
frame <- function(columns, ...) structure(columns, class = "data.frame", ...)
saveRDS(frame(columns, row.names = c(3L, 1L, 7L), FUN = function(x) max(x)), "classes.rds")
seen <- as.POSIXlt(as.Date("2024-01-01") + 0:2)
saveRDS(frame(list(x = x, seen = seen), row.names = 1:3), "list_times.rds")
