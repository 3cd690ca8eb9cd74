//! What this machine offers a sandbox.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

/// A kernel feature that a machine may lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Mechanism {
    /// User namespaces, and the others that they make possible.
    Namespaces,
    /// The filtered view.
    Fuse,
    /// The second wall around paths, and the only one without namespaces.
    Landlock,
    /// Limits on a whole tree of processes.
    Cgroups,
}

impl Mechanism {
    /// Every mechanism.
    pub const ALL: &[Self] = &[Self::Namespaces, Self::Fuse, Self::Landlock, Self::Cgroups];

    /// The name that people see and type.
    pub fn name(self) -> &'static str {
        match self {
            Self::Namespaces => "namespaces",
            Self::Fuse => "fuse",
            Self::Landlock => "landlock",
            Self::Cgroups => "cgroups",
        }
    }

    /// What it enforces.
    pub fn purpose(self) -> &'static str {
        match self {
            Self::Namespaces => "host rules, hidden paths, a private /tmp, an image at /workspace",
            Self::Fuse => "globs, deny and escalate rules on paths, protected git and policy files",
            Self::Landlock => "a second wall around paths, and the only one without namespaces",
            Self::Cgroups => "memory and process limits on all processes together",
        }
    }

    /// How to get it.
    pub fn fix(self) -> &'static str {
        match self {
            Self::Namespaces => {
                "allow user namespaces: on Ubuntu, give this program an AppArmor profile with `userns,`; in \
                 Docker, use `--security-opt seccomp=unconfined --security-opt apparmor=unconfined \
                 --security-opt systempaths=unconfined`; elsewhere, raise the sysctl user.max_user_namespaces"
            }
            Self::Fuse => {
                "let this user open /dev/fuse: `modprobe fuse` and `chmod 666 /dev/fuse`, or in Docker \
                 `--device /dev/fuse`"
            }
            Self::Landlock => "use Linux 6.12 or later, with `landlock` in the `lsm=` boot parameter",
            Self::Cgroups => {
                "run in a cgroup that this user may divide, as under `systemd-run --user --scope`, with the \
                 memory and pids controllers"
            }
        }
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// Which mechanisms this process can use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Support {
    pub(crate) missing: BTreeMap<Mechanism, String>,
}

impl Support {
    /// Tries each mechanism, which takes a few milliseconds.
    pub fn probe() -> Self {
        crate::platform::probe()
    }

    /// Whether the mechanism works here.
    pub fn has(&self, mechanism: Mechanism) -> bool {
        !self.missing.contains_key(&mechanism)
    }

    /// What went wrong when the mechanism was tried, if anything did.
    pub fn why_missing(&self, mechanism: Mechanism) -> Option<&str> {
        self.missing.get(&mechanism).map(String::as_str)
    }
}
