//! Compiling files that hold no tools: configurations, scripts, routes and templates.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, io};

use camino::{Utf8Path, Utf8PathBuf};

use crate::code::Compiler;
use crate::toolset::with_sources;
use crate::{MayImport, Toolset};

/// Turns a file's path and text into TypeScript, or says what is wrong with it.
pub type Translate = Arc<dyn Fn(&Utf8Path, &str) -> Result<String, String> + Send + Sync>;

/// What a host adds to the language.
#[derive(Clone, Default)]
pub struct Dialect {
    /// Import specifiers that the host supplies itself, and what is written in their place.
    pub aliases: BTreeMap<String, String>,
    /// How to read the files with each further extension, such as `vue`.
    pub translators: BTreeMap<String, Translate>,
}

impl Dialect {
    pub(crate) fn translator(&self, file: &Utf8Path) -> Option<&Translate> {
        self.translators.get(file.extension()?)
    }
}

impl fmt::Debug for Dialect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Dialect").field("aliases", &self.aliases).finish_non_exhaustive()
    }
}

impl Toolset {
    /// Compiles files into one [`Code`](crate::Code), in which they share what they import.
    /// [`Code::module_of`](crate::Code::module_of) names the module of each that could be parsed.
    pub fn compile_all(
        files: &[Utf8PathBuf],
        dialect: &Dialect,
        may_import: MayImport<'_>,
    ) -> io::Result<Self> {
        let ((code, consulted), sources, diagnostics) = with_sources(dialect, |sources| {
            let mut compiler = Compiler::new(sources, may_import);
            for module in files.iter().filter_map(|file| sources.entry(file)) {
                compiler.add(module);
            }
            (compiler.finish(), sources.consulted())
        })?;
        Ok(Self { code, sources, consulted, diagnostics, ..Self::default() })
    }

    /// For what was [compiled](Self::compile_all), the paths that decided where its imports lead: each `tsconfig.json`
    /// and `package.json` that was read, and each file that would have won if it were there.
    pub fn consulted(&self) -> &[Utf8PathBuf] {
        &self.consulted
    }
}
