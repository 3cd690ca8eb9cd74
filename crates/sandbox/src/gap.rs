//! What a policy asks that a machine cannot enforce.

use std::fmt;

use serde::{Serialize, Serializer};

/// Something that the policy asks and that would go unenforced here.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// The name to accept it by.
    pub kind: GapKind,
    /// What would not hold.
    pub detail: String,
    /// How to close it.
    pub fix: String,
}

impl Gap {
    pub(crate) fn new(kind: GapKind, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { kind, detail: detail.into(), fix: fix.into() }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.kind, self.detail)
    }
}

/// The name of a gap. Each variant says what is given up by accepting it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum GapKind {
    /// `path-rules`: a folder under globs, deny or escalate rules is granted whole.
    PathRules,
    /// `protected-files`: policy files, and git's hooks and settings, may be writable within a write grant.
    ProtectedFiles,
    /// `hosts`: a policy that grants some hosts gets the whole network.
    Hosts,
    /// `memory-limit`: the limit holds for each process, not for their sum.
    MemoryLimit,
    /// `process-limit`: the number of processes is not limited.
    ProcessLimit,
    /// `links`: the names given to [`Sandbox::link`](crate::Sandbox::link) do not exist.
    Links,
    /// `signals`: the command can signal the user's other processes, the sandbox's own among them.
    Signals,
    /// `paths`: even whole-folder grants do not hold in full.
    Paths,
    /// `platform`: nothing is confined.
    Platform,
}

impl GapKind {
    /// Every kind.
    pub const ALL: &[Self] = &[
        Self::PathRules,
        Self::ProtectedFiles,
        Self::Hosts,
        Self::MemoryLimit,
        Self::ProcessLimit,
        Self::Links,
        Self::Signals,
        Self::Paths,
        Self::Platform,
    ];

    /// The name that people see and type.
    pub fn name(self) -> &'static str {
        match self {
            Self::PathRules => "path-rules",
            Self::ProtectedFiles => "protected-files",
            Self::Hosts => "hosts",
            Self::MemoryLimit => "memory-limit",
            Self::ProcessLimit => "process-limit",
            Self::Links => "links",
            Self::Signals => "signals",
            Self::Paths => "paths",
            Self::Platform => "platform",
        }
    }
}

impl fmt::Display for GapKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl Serialize for GapKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
