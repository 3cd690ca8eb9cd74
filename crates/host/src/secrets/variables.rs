//! Which of the host's variables may pass in, or stand in for a secret.
//!
//! Whoever writes `${NAME}` also chooses where the value goes, so naming a variable is never enough to get it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use bailiwick_policy::Policy;

use super::Error;

/// Lists the host variables that a workspace's files may have.
const ALLOWED: &str = "BAILIWICK_ALLOW_ENV";

/// A host's environment, such as `std::env::vars_os().collect()`.
pub type Variables = BTreeMap<OsString, OsString>;

#[derive(Clone, PartialEq, Eq)]
enum Standing {
    Allowed,
    /// The host has no list, so a grant can allow it.
    Grantable,
    Unlisted,
    /// The policy's layer of this name keeps it out.
    Withheld(String),
}

/// The host's variables, and how each stands.
#[derive(Clone, Default)]
pub(super) struct Offers(Arc<BTreeMap<String, (Standing, String)>>);

impl Offers {
    pub(super) fn new(variables: &Variables, is_deployed: bool) -> Self {
        let standing = |name: &str| match variable(variables, ALLOWED) {
            Some(list) if is_listed(name, list) => Standing::Allowed,
            // Whoever can push to a deployed workspace must not thereby have the server's environment.
            None if !is_deployed && !name.starts_with("BAILIWICK_") => Standing::Grantable,
            _ => Standing::Unlisted,
        };
        let names = variables.keys().filter_map(|name| name.to_str());
        let offer =
            |name| Some((String::from(name), (standing(name), variable(variables, name)?.to_owned())));
        Self(Arc::new(names.filter_map(offer).collect()))
    }

    /// An empty variable stands in for no secret.
    pub(super) fn get(&self, name: &str) -> Result<String, Error> {
        match self.0.get(name).filter(|(_, value)| !value.is_empty()) {
            Some((Standing::Allowed, value)) => Ok(value.clone()),
            Some((Standing::Withheld(layer), _)) => {
                Err(Error::Withheld { name: name.to_owned(), layer: layer.clone() })
            }
            Some(_) => Err(Error::NotAllowed(name.to_owned())),
            None => Err(Error::Missing(name.to_owned())),
        }
    }

    pub(super) fn is_allowed(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|(standing, _)| *standing == Standing::Allowed)
    }

    pub(super) fn allowing(&self, is_allowed: impl Fn(&str) -> bool) -> Self {
        self.changing(|name, now| {
            (*now == Standing::Grantable && is_allowed(name)).then_some(Standing::Allowed)
        })
    }

    pub(super) fn under(&self, policy: &Policy) -> Self {
        self.allowing(|name| policy.passes_env(name))
            .changing(|name, _| Some(Standing::Withheld(policy.env_withheld_by(name)?.name.clone())))
    }

    /// `next` gives a variable's new standing, if it has one.
    fn changing(&self, next: impl Fn(&str, &Standing) -> Option<Standing>) -> Self {
        let mut offers = self.0.clone();
        for (name, next) in self.0.iter().filter_map(|(name, (now, _))| Some((name, next(name, now)?))) {
            Arc::make_mut(&mut offers).entry(name.clone()).and_modify(|(standing, _)| *standing = next);
        }
        Self(offers)
    }
}

/// A variable's value. One that is not UTF-8 counts as empty.
pub(crate) fn variable<'a>(variables: &'a Variables, name: &str) -> Option<&'a str> {
    variables.get(OsStr::new(name)).map(|value| value.to_str().unwrap_or_default())
}

/// `list` has names, or starts of names before a `*`, between commas or spaces.
fn is_listed(name: &str, list: &str) -> bool {
    list.split([',', ' '])
        .any(|entry| entry.strip_suffix('*').map_or(entry == name, |start| name.starts_with(start)))
}
