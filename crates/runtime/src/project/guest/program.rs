//! A project's files, compiled for a guest.

use bailiwick_capsule::{CallError, ErrorKind};
use bailiwick_toolset::{Code, Diagnostic, Dialect, Severity};
use camino::{Utf8Path, Utf8PathBuf};

use crate::project::Error;
use crate::project::edition::Edition;

#[derive(Default, PartialEq)]
pub(in crate::project) struct Program {
    pub(in crate::project) code: Code,
    pub(super) entries: Vec<Utf8PathBuf>,
    sources: Vec<Utf8PathBuf>,
    errors: Vec<Diagnostic>,
}

impl Program {
    pub(in crate::project) fn compile(
        edition: &Edition,
        files: &[Utf8PathBuf],
        dialect: &Dialect,
    ) -> Result<Self, Error> {
        let compiled = edition.tools.compile(files, dialect)?;
        let errors = compiled
            .diagnostics()
            .iter()
            .filter(|fault| fault.severity == Severity::Error)
            .cloned()
            .collect();
        Ok(Self {
            code: compiled.code().clone(),
            entries: files.to_vec(),
            sources: compiled.sources().to_vec(),
            errors,
        })
    }

    /// The paths whose times tell that it is out of date. A folder's tells when a missing import appears.
    pub(in crate::project) fn witnesses(&self) -> impl Iterator<Item = Utf8PathBuf> {
        let above = if self.errors.is_empty() { 1 } else { usize::MAX };
        self.sources.iter().flat_map(move |file| file.ancestors().take(above)).map(Utf8Path::to_owned)
    }

    /// Fails if any of its files has an error.
    pub(in crate::project) fn check(&self) -> Result<(), Error> {
        if self.errors.is_empty() {
            return Ok(());
        }
        Err(Error::Syntax(self.errors.clone()))
    }

    /// The name by which a guest loads `file`.
    pub(in crate::project) fn module(&self, file: &Utf8Path) -> Result<&str, Error> {
        self.code
            .module_of(file)
            .ok_or_else(|| self.check().err().unwrap_or_else(|| Error::in_file(file, "it is gone")))
    }

    /// The failure of a call that ran `file`, with the frames of its stack that are the project's own.
    pub(in crate::project) fn failure(&self, file: &Utf8Path, error: &CallError) -> Error {
        if error.kind() == ErrorKind::Cancelled {
            return Error::Cancelled;
        }
        // A Vue file's positions are those of its translation.
        let scripts = || {
            self.code.origins().map(|(source, _)| source).filter(|source| source.extension() != Some("vue"))
        };
        let frames =
            error.stack().unwrap_or_default().lines().map(str::trim).filter(|line| line.starts_with("at "));
        let own = frames.filter(|frame| scripts().any(|source| frame.contains(source.as_str())));
        let stack: String = own.map(|frame| format!("\n    {frame}")).collect();
        Error::in_file(file, error.to_string().replacen("the tool's process", "its process", 1) + &stack)
    }
}
