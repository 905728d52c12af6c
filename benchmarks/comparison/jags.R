# Runs JAGS for jags.py: each line of input is a command, and gets one line of JSON in reply.
# Arguments: the model, a folder with data.R and inits1.R ..., the modules, and the nodes to keep.
suppressMessages(library(rjags))
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[2]
nodes <- arguments[-(1:3)]
for (module in strsplit(arguments[3], ",")[[1]]) load.module(module, quiet = TRUE)

read_values <- function(path) {
  values <- new.env()
  sys.source(path, values)
  as.list(values, all.names = TRUE)
}
cpu <- function(work) sum(system.time(work, gcFirst = FALSE)[1:2])
reply <- function(...) {
  cat("reply", jsonlite::toJSON(list(...), auto_unbox = TRUE), "\n")
  flush(stdout())
}

data <- read_values(file.path(folder, "data.R"))
inits <- lapply(Sys.glob(file.path(folder, "inits*.R")), read_values)
seconds <- cpu(model <- suppressWarnings(
  jags.model(arguments[1], data, inits, length(inits), n.adapt = 0, quiet = TRUE)
))
reply(cpu = seconds, samplers = I(unique(names(list.samplers(model)))))

input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  words <- strsplit(line, " ")[[1]]
  count <- as.integer(words[2])
  if (words[1] == "warm") {
    # Unlike adapt(), this also runs a model that has nothing to adapt.
    reply(cpu = cpu(.Call("update", model$ptr(), count, PACKAGE = "rjags")))
  } else {
    adapt(model, 0, end.adaptation = TRUE)
    seconds <- cpu(draws <- jags.samples(model, nodes, count, progress.bar = "none"))
    for (name in nodes) writeBin(as.double(draws[[name]]), file.path(folder, paste0(name, ".bin")))
    reply(cpu = seconds, shapes = lapply(draws, function(values) unname(dim(values))))
  }
}
