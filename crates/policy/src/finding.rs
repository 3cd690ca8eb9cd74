//! What can be wrong with a rule.

use std::fmt;

use camino::Utf8PathBuf;

use crate::RuleKey;

/// A rule that cannot be read (an error), or that probably does not do what its author meant (a warning).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Where the rule is in its document.
    pub key: RuleKey,
    /// A stable name for this kind of finding, such as `rule-never-matches`.
    pub code: &'static str,
    /// Whether it stops the policy from loading.
    pub is_error: bool,
    /// What is wrong.
    pub message: String,
    /// What to write instead.
    pub fix: String,
}

impl Finding {
    pub(crate) fn warning(key: RuleKey, code: &'static str, message: String, fix: impl Into<String>) -> Self {
        Self { key, code, is_error: false, message, fix: fix.into() }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}; {}", self.key, self.message, self.fix)
    }
}

/// Why a policy did not load.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// Some rules cannot be read.
    #[error("{layer}: {}", findings.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))]
    Rules {
        /// The name of the layer that holds them.
        layer: String,
        /// Each of them.
        findings: Vec<Finding>,
    },
    /// The root or the home folder is a relative path.
    #[error("a policy's root and home must be absolute paths, and `{0}` is not")]
    RelativeAnchor(Utf8PathBuf),
}

/// Why one rule cannot be read, before its place is known.
#[derive(Debug)]
pub(crate) struct Unreadable {
    pub(crate) why: String,
    pub(crate) fix: String,
}

impl Unreadable {
    pub(crate) fn new(why: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { why: why.into(), fix: fix.into() }
    }
}
