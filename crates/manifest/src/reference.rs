//! How one file names another: `name`, `name@1.2.0`, `name@^1` or `name@latest`.

use std::fmt;
use std::str::FromStr;

use semver::{Version, VersionReq};
use serde::{Deserialize, Serialize};

use crate::diagnostic::Problem;

/// A name on the ladder, and which of its versions will do.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, description = "`name`, `name@1.2.0`, `name@^1` or `name@latest`.")]
pub struct Reference {
    /// The resource's name.
    pub name: String,
    /// Which versions will do.
    pub pin: Pin,
}

/// Which versions a [`Reference`] accepts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub enum Pin {
    /// Any version, or none.
    #[default]
    Any,
    /// This version alone. A bare `1.2.0` is exact, where Cargo would read it as `^1.2.0`.
    Exact(Version),
    /// A range such as `^1`, `~1.2` or `>=1.2, <2`. A bare `1` or `1.2` is any version that starts so.
    Range(VersionReq),
}

/// Text that is not a [`Reference`] or a [`Pin`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a name and a version; write `name`, `name@1.2.0`, `name@^1` or `name@latest`")]
pub struct InvalidReference(String);

impl From<InvalidReference> for Problem {
    fn from(error: InvalidReference) -> Self {
        Self::from_sentence(&error.to_string())
    }
}

impl Reference {
    /// Any version of `name`, which is taken as it is even if it holds an `@`.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), pin: Pin::Any }
    }
}

impl Pin {
    /// Whether a resource of this version will do. One with no version satisfies only [`Pin::Any`].
    pub fn accepts(&self, version: Option<&Version>) -> bool {
        match self {
            Self::Any => true,
            Self::Exact(wanted) if wanted.build.is_empty() => {
                version.is_some_and(|version| version.cmp_precedence(wanted).is_eq())
            }
            Self::Exact(wanted) => version == Some(wanted),
            Self::Range(range) => version.is_some_and(|version| range.matches(version)),
        }
    }
}

impl FromStr for Pin {
    type Err = InvalidReference;

    fn from_str(text: &str) -> Result<Self, InvalidReference> {
        if text == "latest" {
            return Ok(Self::Any);
        }
        let is_partial = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        let range = || VersionReq::parse(&if is_partial { format!("={text}") } else { text.to_owned() });
        let pin = Version::parse(text).map(Self::Exact).or_else(|_| range().map(Self::Range));
        pin.map_err(|_| InvalidReference(format!("@{text}")))
    }
}

impl FromStr for Reference {
    type Err = InvalidReference;

    fn from_str(text: &str) -> Result<Self, InvalidReference> {
        let invalid = || InvalidReference(text.to_owned());
        let short =
            text.strip_prefix("xema://").and_then(|rest| rest.split_once('/')).map_or(text, |(_, rest)| rest);
        match short.rsplit_once('@') {
            _ if short.is_empty() => Err(invalid()),
            // A leading `@` is the scope of a module's name.
            None | Some(("", _)) => Ok(Self::named(short)),
            Some((name, pin)) => Ok(Self { name: name.to_owned(), pin: pin.parse().map_err(|_| invalid())? }),
        }
    }
}

impl TryFrom<String> for Reference {
    type Error = InvalidReference;

    fn try_from(text: String) -> Result<Self, InvalidReference> {
        text.parse()
    }
}

impl From<Reference> for String {
    fn from(reference: Reference) -> Self {
        reference.to_string()
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.pin {
            Pin::Any => formatter.write_str(&self.name),
            Pin::Exact(version) => write!(formatter, "{}@{version}", self.name),
            // `=1.2` is how semver prints what is written `1.2` here.
            Pin::Range(range) => match range.comparators.as_slice() {
                [only] if only.patch.is_none() => {
                    write!(formatter, "{}@{}", self.name, only.to_string().trim_start_matches('='))
                }
                _ => write!(formatter, "{}@{range}", self.name),
            },
        }
    }
}
