//! Runs agents: the loop, scripts, routes, flows and evals.
