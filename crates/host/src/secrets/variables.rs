//! Which of the host's variables may pass in, or stand in for a secret.
//!
//! Whoever writes `${NAME}` also chooses where the value goes, so naming a variable is never enough to get it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::sync::Arc;

use bailiwick_policy::Policy;
use bailiwick_resolve::deployed::Deployment;
use camino::{Utf8Path, Utf8PathBuf};

use super::Error;

/// Lists the host variables that a workspace's files may have.
const ALLOWED: &str = "BAILIWICK_ALLOW_ENV";

/// A host's environment, such as `std::env::vars_os().collect()`.
pub type Variables = BTreeMap<OsString, OsString>;

/// Who can have written a workspace's files, and so have granted themselves a variable in them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Authors {
    /// The user.
    User,
    /// Whoever can write to a remote of the git repository that it is in.
    Remote,
    /// Whoever can deploy.
    #[default]
    Deployers,
}

impl Authors {
    pub(super) fn of(workspace: &Utf8Path) -> Self {
        // A work tree's or a submodule's `.git` is a file. Unread settings count as having a remote.
        let has_remote = |git: Utf8PathBuf| match std::fs::read_to_string(git.join("config")) {
            Ok(settings) => settings.lines().any(|line| line.trim_start().starts_with("[remote")),
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        };
        let real = workspace.canonicalize_utf8().unwrap_or_else(|_| workspace.to_owned());
        if !matches!(Deployment::of(workspace), Ok(None)) {
            Self::Deployers
        } else if real.ancestors().map(|folder| folder.join(".git")).any(has_remote) {
            Self::Remote
        } else {
            Self::User
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Allowed,
    /// The host has no list, so it can yet be allowed.
    Undecided,
    Unlisted,
    /// A layer of the policy keeps it out.
    Withheld,
}

/// The host's variables, and how each stands.
#[derive(Clone, Default)]
pub(super) struct Offers {
    variables: Arc<BTreeMap<String, (Standing, String)>>,
    authors: Authors,
}

impl Offers {
    pub(super) fn new(variables: &Variables, authors: Authors) -> Self {
        let standing = |name: &str| match variable(variables, ALLOWED) {
            Some(list) if is_listed(name, list) => Standing::Allowed,
            None if authors != Authors::Deployers && !name.starts_with("BAILIWICK_") => Standing::Undecided,
            _ => Standing::Unlisted,
        };
        let names = variables.keys().filter_map(|name| name.to_str());
        let offer =
            |name| Some((String::from(name), (standing(name), variable(variables, name)?.to_owned())));
        Self { variables: Arc::new(names.filter_map(offer).collect()), authors }
    }

    /// An empty variable stands in for no secret.
    pub(super) fn get(&self, name: &str) -> Result<String, Error> {
        match self.variables.get(name).filter(|(_, value)| !value.is_empty()) {
            Some((Standing::Allowed, value)) => Ok(value.clone()),
            Some((Standing::Withheld, _)) => Err(Error::Withheld(name.to_owned())),
            Some(_) => Err(Error::NotAllowed(name.to_owned())),
            None => Err(Error::Missing(name.to_owned())),
        }
    }

    pub(super) fn is_allowed(&self, name: &str) -> bool {
        self.variables.get(name).is_some_and(|(standing, _)| *standing == Standing::Allowed)
    }

    pub(super) fn allowing(&self, is_allowed: impl Fn(&str) -> bool) -> Self {
        self.setting(Standing::Allowed, |name, standing| standing == Standing::Undecided && is_allowed(name))
    }

    /// Allows what the workspace's files grant, if those are the user's own word.
    pub(super) fn granting(&self, is_granted: impl Fn(&str) -> bool) -> Self {
        self.allowing(|name| self.authors == Authors::User && is_granted(name))
    }

    pub(super) fn under(&self, policy: &Policy) -> Self {
        self.granting(|name| policy.passes_env(name))
            .setting(Standing::Withheld, |name, _| policy.withholds_env(name))
    }

    fn setting(&self, next: Standing, applies: impl Fn(&str, Standing) -> bool) -> Self {
        let mut variables = self.variables.clone();
        for (name, _) in self.variables.iter().filter(|(name, (now, _))| *now != next && applies(name, *now))
        {
            Arc::make_mut(&mut variables).entry(name.clone()).and_modify(|(standing, _)| *standing = next);
        }
        Self { variables, ..*self }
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
