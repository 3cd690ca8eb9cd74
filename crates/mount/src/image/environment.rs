//! An image's variables. Credential values exist only here, in memory, when a process is about to start.

use std::collections::BTreeMap;
use std::fmt;

use bailiwick_manifest::{Credential, EnvPart};
use secrecy::{ExposeSecret, SecretString};

use super::Image;
use crate::error::{BoxError, Error, Result};

/// Where a host keeps the values of credentials. A function from a credential's name to its value is one.
pub trait Secrets {
    /// The value, or `None` if the host has none.
    fn get(&self, credential: &Credential) -> Result<Option<String>, BoxError>;
}

impl<F: Fn(&str) -> Option<String>> Secrets for F {
    fn get(&self, credential: &Credential) -> Result<Option<String>, BoxError> {
        Ok(self(&credential.name))
    }
}

/// An environment variable for a process in an image. `Debug` hides a value that holds a credential.
#[derive(Clone)]
pub struct Variable {
    /// Its name.
    pub name: String,
    value: SecretString,
    credentials: Vec<String>,
}

impl Variable {
    /// Its value.
    pub fn value(&self) -> &str {
        self.value.expose_secret()
    }

    /// Whether the value holds a credential, and so belongs in no log.
    pub fn is_secret(&self) -> bool {
        !self.credentials.is_empty()
    }

    /// The names of the credentials that the value holds.
    pub fn credentials(&self) -> &[String] {
        &self.credentials
    }
}

impl fmt::Debug for Variable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={:?}", self.name, if self.is_secret() { "[hidden]" } else { self.value() })
    }
}

impl Image {
    /// Each credential under its own name, and the manifest's `env`, which wins over them. A variable that needs an
    /// optional credential is left unset when the host has no value for it.
    pub fn environment(&self, secrets: &dyn Secrets) -> Result<Vec<Variable>> {
        let mut values = BTreeMap::new();
        for credential in &self.terms().credentials {
            let name = credential.name.clone();
            match secrets.get(credential) {
                Ok(Some(value)) if !value.is_empty() => drop(values.insert(name, SecretString::from(value))),
                Ok(_) if credential.required => return Err(Error::MissingCredential { name }),
                Ok(_) => {}
                Err(source) => return Err(Error::Credential { name, source }),
            }
        }
        let declared = &self.terms().env;
        let own = values.iter().filter(|(name, _)| declared.iter().all(|variable| variable.name != **name));
        let own = own.map(|(name, value)| Variable {
            name: name.clone(),
            value: value.clone(),
            credentials: vec![name.clone()],
        });
        let declared = declared.iter().filter_map(|variable| {
            let parts = variable.value.iter().map(|part| match part {
                EnvPart::Text(text) => Some(text.as_str()),
                EnvPart::Credential(name) => values.get(name).map(ExposeSecret::expose_secret),
            });
            let credentials = variable.value.iter().filter_map(|part| match part {
                EnvPart::Text(_) => None,
                EnvPart::Credential(name) => Some(name.clone()),
            });
            Some(Variable {
                name: variable.name.clone(),
                value: parts.collect::<Option<String>>()?.into(),
                credentials: credentials.collect(),
            })
        });
        Ok(own.chain(declared).collect())
    }
}
