//! The names of workspaces, runs and previews.

use bailiwick_resolve::deployed::{Deployment, Preview};
use camino::Utf8Path;
use serde::{Deserialize, Serialize};

use crate::disk;
use crate::error::{Error, Result};

/// The length of a DNS label, so that a preview's name can be a host's.
const MAX_PREVIEW: usize = 63;
const HASH_LENGTH: usize = 8;

pub(crate) fn validate(name: &str) -> Result<&str> {
    let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || "._-".contains(letter));
    match is_plain && (1..=128).contains(&name.len()) && !name.starts_with(['.', '-']) {
        true => Ok(name),
        false => Err(Error::Name(name.to_owned())),
    }
}

/// Whose a preview is. `bailiwick-resolve` reads the same record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Branch {
    pub(super) source: String,
    pub(super) branch: String,
}

impl Branch {
    pub(super) fn of(place: &Deployment) -> Result<Option<Self>> {
        disk::read_record(&place.store().join(Preview::FILE))
    }

    pub(super) fn claim(&self, place: &Deployment) -> Result<()> {
        disk::write_record(&place.store().join(Preview::FILE), self)
    }

    /// A branch keeps its hashed name even once the plain one is free again.
    pub(super) fn place(&self, account: &Utf8Path) -> Result<Deployment> {
        if self.branch.is_empty() || self.branch.contains(char::is_control) {
            return Err(Error::Name(self.branch.clone()));
        }
        let [plain, hashed] = self.names().map(|name| Deployment::new(account, name));
        let mut free = None;
        for place in [&hashed, &plain] {
            match Self::of(place)? {
                Some(owner) if owner == *self => return Ok(place.clone()),
                None if place.workspace().symlink_metadata().is_err() => free = Some(place.clone()),
                _ => {}
            }
        }
        let reason = format!("both it and `{}` are taken; rename the branch", plain.name());
        free.ok_or(Error::Occupied { path: hashed.workspace(), reason })
    }

    fn names(&self) -> [String; 2] {
        let Self { source, branch } = self;
        let whole = format!("{source}-preview-{branch}");
        let letters =
            whole.chars().map(|it| if it.is_ascii_alphanumeric() { it.to_ascii_lowercase() } else { '-' });
        let cut = |length| letters.clone().take(length).collect::<String>().trim_matches('-').to_owned();
        let hash = blake3::hash(format!("{source}\0{branch}").as_bytes()).to_hex();
        [cut(MAX_PREVIEW), format!("{}-{hash:.HASH_LENGTH$}", cut(MAX_PREVIEW - HASH_LENGTH - 1))]
    }
}
