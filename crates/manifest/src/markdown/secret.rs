//! Text that refers to secrets as `${NAME}`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Text in which `${NAME}` stands for a secret. It holds the names only, never the values.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, extend("type" = ["string", "number", "boolean"]))]
pub struct SecretText(String);

/// A secret that a text needs and nobody has.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the secret `{0}` is not set")]
pub struct MissingSecret(pub String);

impl SecretText {
    /// The text as written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The names of the secrets that it needs.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.0.split("${").skip(1).filter_map(|piece| Some(leading_name(piece)?.0))
    }

    /// The text with each secret's value in place. A value is not scanned for further names.
    ///
    /// # Errors
    /// With the first name that `lookup` has no value for.
    pub fn reveal(&self, mut lookup: impl FnMut(&str) -> Option<String>) -> Result<String, MissingSecret> {
        let mut pieces = self.0.split("${");
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            match leading_name(piece) {
                Some((name, rest)) => {
                    text.extend([&lookup(name).ok_or_else(|| MissingSecret(name.to_owned()))?, rest])
                }
                None => text.extend(["${", piece]),
            }
        }
        Ok(text)
    }

    /// The host of a URL, with its port if it has one, unless a secret stands in that part.
    pub fn host(&self) -> Option<&str> {
        let authority = self.0.split_once("://")?.1.split(['/', '?', '#', '\\']).next()?;
        let is_plain =
            |host: &&str| host.chars().all(|letter| letter.is_alphanumeric() || "-_.:[]".contains(letter));
        authority.rsplit('@').next().filter(|host| !host.is_empty()).filter(is_plain)
    }
}

/// The name and the rest, for what follows a `${`.
fn leading_name(piece: &str) -> Option<(&str, &str)> {
    piece.split_once('}').filter(|(name, _)| crate::names::identifier(name).is_ok())
}
