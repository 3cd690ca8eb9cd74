//! The values behind `${NAME}`: the workspace's, else the account's, else a variable that the host allows.
//!
//! ```
//! use bailiwick_host::secrets::{Owner, Variables};
//! use bailiwick_host::workspace::{Surroundings, Workspace};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let folder = camino::Utf8Path::from_path(scratch.path()).ok_or("not UTF-8")?;
//! # let (desk, key_file) = (folder.join("desk"), folder.join("secrets.key"));
//! # std::fs::create_dir(&desk)?;
//! let variables = Variables::from([("BAILIWICK_KEY_FILE".into(), key_file.into())]);
//! let workspace = Workspace::open(&Surroundings::new(desk))?;
//! workspace.secret_store(Owner::Workspace, &variables)?.set("API_KEY", "sk-0123456789")?;
//!
//! let secrets = workspace.secrets(&variables)?;
//! assert_eq!(secrets.require("API_KEY")?, "sk-0123456789");
//! assert_eq!(secrets.redactor().text("sent sk-0123456789"), "sent [redacted]");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod key;
mod store;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use bailiwick_capsule::Redactor;
use bailiwick_manifest::{Credential, SecretText};
use bailiwick_resolve::Tier;
use bailiwick_resolve::deployed::Deployment;
use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

pub use self::error::Error;
pub use self::key::KeyFile;
use self::store::Opened;
pub use self::store::{FILE, LONGEST_VALUE, Store};
use crate::workspace::Workspace;

/// Lists the host variables that may stand in for a secret.
pub const ALLOWED: &str = "BAILIWICK_ALLOW_ENV";

/// A host's environment, such as `std::env::vars_os().collect()`.
pub type Variables = BTreeMap<OsString, OsString>;

/// Whose secrets a [`Store`] holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Owner {
    /// The workspace's own.
    Workspace,
    /// For a preview, those of the workspace that it is a preview of.
    Source,
    /// The account's, for all of its workspaces.
    Account,
}

impl fmt::Display for Owner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Workspace => "workspace",
            Self::Source => "source",
            Self::Account => "account",
        })
    }
}

impl Workspace {
    /// The secrets as they now are. `variables` are the host's: they may stand in for a secret, and say where the
    /// key is.
    ///
    /// # Errors
    /// If a deployed workspace's records cannot be read. A broken `secrets.json` or a wrong key is an error only
    /// where a value is asked for.
    pub fn secrets(&self, variables: &Variables) -> Result<Secrets, Error> {
        let stores = self.secret_stores(variables)?;
        let stores: Vec<_> = stores.iter().map(|(_, store)| store.values()).collect();
        let mut redactor = Redactor::default();
        stores.iter().flatten().flat_map(BTreeMap::values).flatten().for_each(|value| redactor.add(value));
        // Whoever can push to a deployed workspace must not thereby have the server's environment.
        let is_deployed = !matches!(Deployment::of(self.home()), Ok(None));
        let is_allowed = |name: &str| match text_of(variables, ALLOWED) {
            Some(list) => is_listed(name, list),
            None => !is_deployed && !name.starts_with("BAILIWICK_"),
        };
        let offered = variables.iter().filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?)));
        let offered = offered.filter(|(_, value)| !value.is_empty());
        let variables =
            offered.map(|(name, value)| (name.to_owned(), is_allowed(name).then(|| value.to_owned())));
        Ok(Secrets(Arc::new(Values {
            stores,
            variables: variables.collect(),
            redactor: Mutex::new(redactor),
        })))
    }

    /// Each store that a secret is looked for in, nearest first.
    pub fn secret_stores(&self, variables: &Variables) -> Result<Vec<(Owner, Store)>, Error> {
        let key = KeyFile::find(self.surroundings().home.as_deref(), variables);
        let account = self.tiers().folder(Tier::Org);
        let preview = self.preview().map_err(|error| Error::file("open", self.home(), error))?;
        let own = Some(self.home()).filter(|root| Some(*root) != account);
        let folders: [(_, Option<Utf8PathBuf>); 3] = [
            (Owner::Workspace, own.map(Utf8Path::to_owned)),
            (Owner::Source, preview.map(|preview| preview.source)),
            (Owner::Account, account.map(Utf8Path::to_owned)),
        ];
        let store =
            |(owner, folder): (Owner, Option<Utf8PathBuf>)| Some((owner, Store::new(folder?, key.clone())));
        Ok(folders.into_iter().filter_map(store).collect())
    }

    /// One store, to set and remove secrets in.
    ///
    /// # Errors
    /// If there is no such owner here, such as an account for a workspace that stands alone.
    pub fn secret_store(&self, owner: Owner, variables: &Variables) -> Result<Store, Error> {
        let found = self.secret_stores(variables)?.into_iter().find(|(own, _)| *own == owner);
        found.map(|(_, store)| store).ok_or_else(|| Error::NoOwner { owner, folder: self.root().to_owned() })
    }
}

/// A workspace's secrets at one moment. Clones are cheap, and share their [redactor](Self::redactor).
#[derive(Clone, Default)]
pub struct Secrets(Arc<Values>);

#[derive(Default)]
struct Values {
    /// Nearest first. A store or a value that cannot be read still hides what is behind it.
    stores: Vec<Result<Opened, Error>>,
    /// `None` for one that is set and not allowed.
    variables: BTreeMap<String, Option<String>>,
    redactor: Mutex<Redactor>,
}

impl Secrets {
    /// A secret's value, if it has one.
    ///
    /// # Errors
    /// If it is stored and cannot be decrypted, or may be in a store that cannot be read.
    pub fn get(&self, name: &str) -> Result<Option<String>, Error> {
        for store in &self.0.stores {
            if let Some(stored) = store.as_ref().map_err(Error::clone)?.get(name) {
                return stored.clone().map(Some);
            }
        }
        Ok(self.0.variables.get(name).cloned().flatten().inspect(|value| self.hidden().add(value)))
    }

    /// As [`get`](Self::get), where a missing secret is an error that says how to set it.
    pub fn require(&self, name: &str) -> Result<String, Error> {
        let missing = if self.0.variables.contains_key(name) { Error::NotAllowed } else { Error::Missing };
        self.get(name)?.ok_or_else(|| missing(name.to_owned()))
    }

    /// The values of those of `names` that have one.
    pub fn values_of(&self, names: &[String]) -> Result<BTreeMap<String, String>, Error> {
        names
            .iter()
            .filter_map(|name| Some(self.get(name).transpose()?.map(|value| (name.clone(), value))))
            .collect()
    }

    /// The text with the value of each `${NAME}` in place.
    pub fn reveal(&self, text: &SecretText) -> Result<String, Error> {
        text.reveal(|name| self.get(name).ok().flatten()).or_else(|missing| self.require(&missing.0))
    }

    /// Fails if a stored value cannot be decrypted, so that the [redactor](Self::redactor) would let it through.
    pub fn verify(&self) -> Result<(), Error> {
        let mut values = self.0.stores.iter().flatten().flat_map(BTreeMap::values);
        values
            .find_map(|value| value.clone().err())
            .map_or(Ok(()), |cause| Err(Error::Unredactable(Box::new(cause))))
    }

    /// Hides every stored value, and each host variable that has been given out so far.
    pub fn redactor(&self) -> Redactor {
        self.hidden().clone()
    }

    fn hidden(&self) -> MutexGuard<'_, Redactor> {
        self.0.redactor.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl bailiwick_mount::Secrets for Secrets {
    fn get(
        &self,
        credential: &Credential,
    ) -> Result<Option<String>, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Self::get(self, &credential.name)?)
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Secrets").finish_non_exhaustive()
    }
}

fn text_of<'a>(variables: &'a Variables, name: &str) -> Option<&'a str> {
    variables.get(std::ffi::OsStr::new(name)).map(|value| value.to_str().unwrap_or_default())
}

/// `list` has names, or starts of names before a `*`, between commas or spaces.
fn is_listed(name: &str, list: &str) -> bool {
    list.split([',', ' '])
        .any(|entry| entry.strip_suffix('*').map_or(entry == name, |start| name.starts_with(start)))
}
