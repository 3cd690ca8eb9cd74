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
mod variables;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{fmt, slice};

pub use bailiwick_capsule::Redactor;
use bailiwick_manifest::{Credential, SecretText};
use bailiwick_policy::{Layer, Policy};
use bailiwick_resolve::Tier;
use bailiwick_resolve::deployed::Deployment;
use bailiwick_sandbox::Sandbox;
use camino::{Utf8Path, Utf8PathBuf};
use parking_lot::Mutex;
use serde::Serialize;

pub use self::error::Error;
pub use self::key::KeyFile;
pub(crate) use self::store::FILE;
use self::store::Opened;
pub use self::store::{LONGEST_VALUE, Store};
use self::variables::Offers;
pub use self::variables::Variables;
pub(crate) use self::variables::variable;
use crate::confine;
use crate::image::Image;
use crate::workspace::Workspace;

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
    /// The secrets as they now are. `variables` are the host's. They say where the key is, and one stands in for a
    /// secret if `BAILIWICK_ALLOW_ENV` names it.
    ///
    /// # Errors
    /// If a deployed workspace's records cannot be read. A broken `secrets.json` or a wrong key is an error only
    /// where a value is asked for.
    pub fn secrets(&self, variables: &Variables) -> Result<Secrets, Error> {
        let stores = self.secret_stores(variables)?;
        let stores: Vec<_> = stores.iter().map(|(_, store)| store.values()).collect();
        let mut redactor = Redactor::default();
        redactor.extend(stores.iter().flatten().flat_map(BTreeMap::values).flatten());
        let is_deployed = !matches!(Deployment::of(self.home()), Ok(None));
        Ok(Secrets {
            stores: stores.into(),
            variables: Offers::new(variables, is_deployed),
            redactor: Arc::new(Mutex::new(redactor)),
        })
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
pub struct Secrets {
    /// Nearest first. A store or a value that cannot be read still hides what is behind it.
    stores: Arc<[Result<Opened, Error>]>,
    variables: Offers,
    redactor: Arc<Mutex<Redactor>>,
}

impl Secrets {
    /// The secrets for what runs under `policy`. A host variable that the policy passes in stands in too, as with
    /// [`allowing`](Self::allowing). One that a ceiling or a narrowing keeps out never does.
    #[must_use]
    pub fn under(&self, policy: &Policy) -> Self {
        Self { variables: self.variables.under(policy), ..self.clone() }
    }

    /// Lets the host variables that `is_allowed` picks stand in too, unless `BAILIWICK_ALLOW_ENV` is set or the
    /// workspace is deployed.
    #[must_use]
    pub fn allowing(&self, is_allowed: impl Fn(&str) -> bool) -> Self {
        Self { variables: self.variables.allowing(is_allowed), ..self.clone() }
    }

    /// The sandbox with a variable for each of `names` that has a value under its policy, and with its `env.allow`
    /// bounded by what the host allows. A narrowing can take the variables away again.
    pub fn pass_in(&self, sandbox: Sandbox, names: &[String]) -> Result<Sandbox, Error> {
        let values = self.under(sandbox.policy()).values_of(names)?;
        let set = |sandbox: Sandbox, (name, value): (String, String)| {
            sandbox.secret_env(&name, value, slice::from_ref(&name))
        };
        Ok(values.into_iter().fold(self.bound(sandbox, Vec::new()), set))
    }

    /// The sandbox, whose `env.allow` now passes in only the variables that the host allows, and those in `also`.
    pub(crate) fn bound(&self, sandbox: Sandbox, also: Vec<String>) -> Sandbox {
        let offers = self.variables.under(sandbox.policy());
        sandbox.offering(move |name| offers.is_allowed(name) || also.iter().any(|other| other == name))
    }

    /// As [`confine::in_image`], with the credentials that these secrets give under the image's policy.
    pub fn in_image(
        &self,
        image: &Image,
        policy: Option<&Utf8Path>,
        narrowings: &[Layer],
        home: Option<&Utf8Path>,
    ) -> Result<Sandbox, confine::Error> {
        let sandbox = confine::around_image(image, policy, narrowings, home)?;
        let secrets = self.under(sandbox.policy());
        confine::with_environment(secrets.bound(sandbox, Vec::new()), image, &secrets)
    }

    /// A secret's value, if it has one.
    ///
    /// # Errors
    /// If it is stored and cannot be decrypted, or may be in a store that cannot be read.
    pub fn get(&self, name: &str) -> Result<Option<String>, Error> {
        for store in self.stores.iter() {
            if let Some(stored) = store.as_ref().map_err(Error::clone)?.get(name) {
                return stored.clone().map(Some);
            }
        }
        Ok(self.variables.get(name).ok().inspect(|value| self.redactor.lock().add(value)))
    }

    /// As [`get`](Self::get), where a missing secret is an error that says how to set it.
    pub fn require(&self, name: &str) -> Result<String, Error> {
        self.get(name)?.map_or_else(|| self.variables.get(name), Ok)
    }

    /// As [`require`](Self::require), for the environment of a program that runs under `policy`. Stored or not, a
    /// secret enters that only if the `env.allow` of each ceiling and narrowing has its name.
    pub fn require_under(&self, policy: &Policy, name: &str) -> Result<String, Error> {
        if let Some(layer) = policy.env_withheld_by(name) {
            return Err(Error::Withheld { name: name.to_owned(), layer: layer.name.clone() });
        }
        self.under(policy).require(name)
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

    /// Fails if a store cannot be read or a value decrypted, so that the [redactor](Self::redactor) would let it through.
    pub fn verify(&self) -> Result<(), Error> {
        let of_values =
            self.stores.iter().flatten().flat_map(BTreeMap::values).filter_map(|value| value.as_ref().err());
        let mut faults = self.stores.iter().filter_map(|store| store.as_ref().err()).chain(of_values);
        faults.next().map_or(Ok(()), |cause| Err(Error::Unredactable(Box::new(cause.clone()))))
    }

    /// Hides every stored value, and each host variable that has been given out so far.
    pub fn redactor(&self) -> Redactor {
        self.redactor.lock().clone()
    }
}

/// A credential is declared to come from the host's variable of its name, which is a grant of that variable.
impl bailiwick_mount::Secrets for Secrets {
    fn get(
        &self,
        credential: &Credential,
    ) -> Result<Option<String>, Box<dyn std::error::Error + Send + Sync>> {
        let secrets = self.allowing(|name| name == credential.name);
        match secrets.require(&credential.name) {
            Err(refusal @ (Error::NotAllowed(_) | Error::Withheld { .. })) if credential.required => {
                Err(refusal.into())
            }
            _ => Ok(secrets.get(&credential.name)?),
        }
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Secrets").finish_non_exhaustive()
    }
}
