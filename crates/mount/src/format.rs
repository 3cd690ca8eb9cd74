//! The version of what this crate stores.

use std::path::PathBuf;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// The version of the plans, records, listings and caches that this crate writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

pub(crate) fn refuse_newer(found: u32, path: impl Into<PathBuf>) -> Result<()> {
    if found > FORMAT { Err(Error::NewerFormat { path: path.into(), found }) } else { Ok(()) }
}

/// Reads the JSON of the file at `path`. Its `format` comes first, as a newer one may have any shape.
pub(crate) fn from_json<T: DeserializeOwned>(bytes: &[u8], path: PathBuf) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    if let Ok(Versioned { format }) = serde_json::from_slice(bytes) {
        refuse_newer(format, &path)?;
    }
    serde_json::from_slice(bytes).map_err(|error| Error::Unreadable { path, message: error.to_string() })
}
