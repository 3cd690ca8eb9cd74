//! What can go wrong with secrets. No message holds a value.

use std::fmt::Display;

use camino::{Utf8Path, Utf8PathBuf};

use super::Owner;

/// Why a secret could not be read or stored.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Nobody has a value for this name.
    #[error("the secret `{0}` is not set; store it with `bailiwick secret set {0}`")]
    Missing(String),
    /// Only the host has a variable of this name, and does not allow it.
    #[error(
        "the secret `{0}` is not stored, and the host's variable of that name is not allowed; store it with \
         `bailiwick secret set {0}`, or allow the variable by naming it in BAILIWICK_ALLOW_ENV"
    )]
    NotAllowed(String),
    /// The `env.allow` of a ceiling or a narrowing leaves this name out.
    #[error("the policy keeps the secret `{name}` out: `env.allow` in {layer} does not have it")]
    Withheld {
        /// The secret.
        name: String,
        /// The layer's name, which is usually its file.
        layer: String,
    },
    /// `${NAME}` could not refer to this name. It is not shown, since it may be a value in the wrong place.
    #[error("a secret's name is 1 to 128 letters, digits, `_` and `-`")]
    Name,
    /// The value cannot be a secret.
    #[error("the value {0}")]
    Value(&'static str),
    /// There is no such owner around the folder.
    #[error("{folder} {}", match owner {
        Owner::Workspace => "is an account, and in none of its workspaces",
        Owner::Source => "is not a preview",
        Owner::Account => "is in no account",
    })]
    NoOwner {
        /// Who was asked for.
        owner: Owner,
        /// Where.
        folder: Utf8PathBuf,
    },
    /// Neither a home nor a key file is known.
    #[error(
        "there is nowhere to keep the key to the secrets: set HOME, or BAILIWICK_KEY_FILE to an absolute path"
    )]
    NoKeyFile,
    /// A value was encrypted with another key, or has been changed since.
    #[error(
        "the secret `{name}` in {file} cannot be decrypted with the key in {key}; point BAILIWICK_KEY_FILE at the key \
         that it was stored with, or set it again"
    )]
    WrongKey {
        /// The secret.
        name: String,
        /// The store's file.
        file: Utf8PathBuf,
        /// The key's file.
        key: Utf8PathBuf,
    },
    /// A stored value cannot be read, for this reason, and so could not be recognised in output.
    #[error("the stored secrets cannot be kept out of output: {0}")]
    Unredactable(Box<Self>),
    /// A store's file or the key's cannot be used.
    #[error("cannot {action} {path}: {reason}")]
    File {
        /// What was tried, such as `read`.
        action: &'static str,
        /// On what.
        path: Utf8PathBuf,
        /// What is wrong.
        reason: String,
    },
}

impl Error {
    pub(super) fn file(action: &'static str, path: &Utf8Path, reason: impl Display) -> Self {
        Self::File { action, path: path.to_owned(), reason: reason.to_string() }
    }
}
