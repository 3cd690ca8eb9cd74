//! The pages on flows, runs, evals, triggers, deploys and many workers.

use scripted_model::{Reply, Server};
use test_support::postgres;

use crate::{page, transcript};

/// Runs a page with a model that approves of everything, and that never names a price.
fn with_model(name: &str, variables: &[(&str, &str)]) {
    let model = Server::new(|request| {
        let is_judge = request.system().contains("You judge");
        Reply::text(if is_judge { r#"{"pass": true}"# } else { "Rye sold best in June.\nAPPROVED" })
            .cost(0.001)
    });
    let url = model.url();
    let usual = [("BAILIWICK_BASE_URL", &*url), ("BAILIWICK_MODEL", "any")];
    transcript::run(&page(name), &[&usual, variables].concat());
}

#[test]
fn flows_go_as_shown() {
    with_model("docs/flows.md", &[]);
}

#[test]
fn runs_go_as_shown() {
    with_model("docs/runs.md", &[]);
}

#[test]
fn evals_go_as_shown() {
    with_model("docs/evals.md", &[]);
}

#[test]
fn triggers_go_as_shown() {
    with_model("docs/triggers.md", &[]);
}

#[test]
fn deploys_go_as_shown() {
    with_model("docs/deploys.md", &test_support::GIT_IDENTITY);
}

#[test]
fn many_workers_go_as_shown() {
    let database = postgres::Server::new();
    with_model("docs/workers.md", &[("DB", &database.url())]);
}
