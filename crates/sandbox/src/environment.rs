//! The variables that a confined command starts with.

use std::collections::BTreeMap;
use std::env::{join_paths, split_paths};
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;

use crate::{Command, Sandbox};

/// The host's variables that pass whatever the policy says.
const FLOOR: &[&str] = &[
    "PATH",
    "LANG",
    "LANGUAGE",
    "TZ",
    "TERM",
    "COLORTERM",
    "NO_COLOR",
    "USER",
    "LOGNAME",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
];

/// The host's variables that never pass, since they name places that are different inside.
const REPLACED: &[&str] = &["HOME", "TMPDIR", "PWD", "OLDPWD"];

const STANDARD_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Values may be credentials, so `Debug` shows only the names.
#[derive(Clone, Default)]
pub(crate) struct Variables(pub(crate) BTreeMap<OsString, OsString>);

impl fmt::Debug for Variables {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

impl Sandbox {
    /// The host's variables that `env.allow` grants in vain, as they are not [on offer](Self::offering).
    pub fn variables_not_on_offer(&self) -> impl Iterator<Item = &str> {
        let names = self.host_variables.0.keys().filter_map(|name| name.to_str());
        names.filter(|name| self.grants_variable(name) && !(self.is_on_offer)(name))
    }

    fn grants_variable(&self, name: &str) -> bool {
        !FLOOR.contains(&name) && !REPLACED.contains(&name) && self.policy.passes_env(name)
    }
}

impl Variables {
    /// The floor and `env.allow` from the host, then what the sandbox and the command set.
    pub(crate) fn of(sandbox: &Sandbox, command: &Command) -> Self {
        let passes = |name: &str| {
            FLOOR.contains(&name) || (sandbox.grants_variable(name) && (sandbox.is_on_offer)(name))
        };
        let from_host = sandbox.host_variables.0.iter().filter(|(name, _)| name.to_str().is_some_and(passes));
        let mut variables: BTreeMap<_, _> =
            from_host.map(|(name, value)| (name.clone(), value.clone())).collect();
        let path = join_paths(sandbox.host_variables.path()).unwrap_or_else(|_| STANDARD_PATH.into());
        variables.insert("PATH".into(), path);
        let is_withheld = |name: &OsString| {
            sandbox
                .secrets
                .get(name)
                .into_iter()
                .flatten()
                .any(|secret| sandbox.policy.env_withheld_by(secret).is_some())
        };
        variables.extend(sandbox.variables.0.clone().into_iter().filter(|(name, _)| !is_withheld(name)));
        variables.extend(command.variables.0.clone());
        Self(variables)
    }

    /// The folders of `PATH`. A relative one is left out: it would make the meaning of a command rule depend on
    /// the current folder.
    pub(crate) fn path(&self) -> Vec<PathBuf> {
        let path = self.0.get(OsStr::new("PATH")).map_or(OsStr::new(STANDARD_PATH), OsString::as_os_str);
        split_paths(path).filter(|folder| folder.is_absolute()).collect()
    }

    pub(crate) fn set_default(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.entry(name.into()).or_insert_with(|| value.into());
    }
}
