//! Finding the faults in a project's code without running it.

use bailiwick_host::tools::Diagnostic;
use bailiwick_toolset::Dialect;

use super::guest::Program;
use super::scope::Scope;
use super::{Error, prompt, script, server};

pub(super) fn faults(scope: &Scope) -> Result<Vec<Diagnostic>, Error> {
    let scripts: Vec<_> = script::list(&scope.edition)?.iter().map(|script| script.file.clone()).collect();
    let outcomes = [
        Program::compile(&scope.edition, &scripts, &Dialect::default())?.check(),
        server::check(&scope.edition),
    ];
    let failures = outcomes.into_iter().chain(prompt::check(scope)?).filter_map(Result::err);
    let mut faults = failures.map(located).collect::<Result<Vec<_>, _>>()?.concat();
    // No one tool file shows these.
    faults.extend(scope.edition.tools.diagnostics().into_iter().filter(|fault| fault.code == "ignored"));
    Ok(faults)
}

/// The faults that an error tells of, if it is about files.
pub(super) fn located(error: Error) -> Result<Vec<Diagnostic>, Error> {
    match error {
        Error::Syntax(faults) => Ok(faults),
        Error::File { file, message } => Ok(vec![Diagnostic::error(file, "project", message)]),
        other => Err(other),
    }
}
