//! Where a value was written.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use crate::diagnostic::{Diagnostic, Problem, Severity};

#[derive(Debug)]
struct File {
    name: String,
    text: String,
    line_starts: OnceLock<Vec<usize>>,
}

/// A place in a file. Its line is worked out only when someone asks.
#[derive(Clone)]
pub struct Origin {
    file: Arc<File>,
    offset: usize,
}

impl Origin {
    /// The start of a file. A byte order mark is no part of the text, and every line ends in LF.
    pub fn start(file: &str, text: &str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let text = if text.contains('\r') {
            text.replace("\r\n", "\n").replace('\r', "\n")
        } else {
            text.to_owned()
        };
        Self { file: Arc::new(File { name: file.to_owned(), text, line_starts: OnceLock::new() }), offset: 0 }
    }

    pub(crate) fn at(&self, offset: usize) -> Self {
        Self { file: Arc::clone(&self.file), offset }
    }

    pub(crate) fn offset(&self) -> usize {
        self.offset
    }

    /// The offset of a position that another parser gave, where both count from 1.
    pub(crate) fn offset_of(&self, line: usize, column: usize) -> usize {
        let line_start: usize =
            self.text().split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        self.text().floor_char_boundary(line_start + column.saturating_sub(1))
    }

    pub(crate) fn text(&self) -> &str {
        &self.file.text
    }

    /// The name under which the file was read.
    pub fn file(&self) -> &str {
        &self.file.name
    }

    /// The line and the column in characters, both counted from 1.
    pub fn position(&self) -> (usize, usize) {
        let File { text, line_starts, .. } = &*self.file;
        let starts = line_starts.get_or_init(|| {
            std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect()
        });
        let line = starts.partition_point(|start| *start <= self.offset);
        let start = starts.get(line.saturating_sub(1)).copied().unwrap_or(0);
        (line, text.get(start..self.offset).map_or(0, |before| before.chars().count()) + 1)
    }

    /// An error at this place.
    pub fn error(
        &self,
        code: &'static str,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Diagnostic {
        self.diagnose(Severity::Error, Problem::new(code, message, fix))
    }

    /// A warning at this place.
    pub fn warning(
        &self,
        code: &'static str,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Diagnostic {
        self.diagnose(Severity::Warning, Problem::new(code, message, fix))
    }

    pub(crate) fn diagnose(&self, severity: Severity, Problem { code, message, fix }: Problem) -> Diagnostic {
        let (line, column) = self.position();
        Diagnostic { file: self.file().to_owned(), line, column, severity, code, message, fix }
    }

    pub(crate) fn holding<T>(self, value: T) -> Located<T> {
        Located { value, origin: self }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file(), self.position().0)
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Serialize for Origin {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (line, column) = self.position();
        let mut fields = serializer.serialize_struct("Origin", 3)?;
        fields.serialize_field("file", self.file())?;
        fields.serialize_field("line", &line)?;
        fields.serialize_field("column", &column)?;
        fields.end()
    }
}

/// A value and where it was written. It compares and serialises as the value alone.
#[derive(Debug, Clone, Serialize, schemars::JsonSchema)]
#[serde(transparent)]
#[schemars(inline, description = "")]
pub struct Located<T> {
    /// What was written.
    pub value: T,
    /// Where.
    #[serde(skip)]
    pub origin: Origin,
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: PartialEq> PartialEq for Located<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

/// One key of a file as it was written, for showing to a person.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Setting {
    /// A frontmatter key, or a path such as `spec.env.TONE`.
    pub key: String,
    /// The value, with any expressions still in it.
    pub value: serde_json::Value,
    /// Where it was written.
    #[serde(flatten)]
    pub origin: Origin,
    /// The values of farther files that this one replaced, nearest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<Setting>,
}

impl Setting {
    pub(crate) fn new(key: impl Into<String>, value: serde_json::Value, origin: Origin) -> Self {
        Self { key: key.into(), value, origin, replaces: Vec::new() }
    }

    /// Takes the place of `farther`, and remembers it.
    pub fn replacing(mut self, mut farther: Setting) -> Self {
        let earlier = std::mem::take(&mut farther.replaces);
        self.replaces = std::iter::once(farther).chain(earlier).collect();
        self
    }
}
