//! How closely calls are watched for the refusals that the kernel makes alone.

/// Which of the paths that a mount or Landlock refuses reach the [listener](crate::Sandbox::on_refusal).
///
/// The kernel tells no one of those, so they have to be watched for. What is enforced is the same at every level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Watch {
    /// None: no call is stopped.
    Nothing,
    /// Writes. Each call that makes, changes or removes a name is stopped for some tens of microseconds.
    Writes,
    /// Also each look for a path that the host has and the sandbox hides. It adds little to reading granted paths.
    ///
    /// Programs probe for such paths as a matter of course. A refusal names a [rule](bailiwick_policy::Ruling::rule)
    /// only if a deny or escalate rule covers the path.
    ///
    /// This needs FUSE. With none it is `Everything` if such a rule spells out a hidden path, and otherwise `Writes`.
    #[default]
    Reads,
    /// Also a look in the private home or `/tmp` for a file that the host has in its own. Every call that names a path is
    /// stopped, so scans take several times as long.
    Everything,
}

impl Watch {
    /// Every level.
    pub const ALL: &[Self] = &[Self::Nothing, Self::Writes, Self::Reads, Self::Everything];

    /// The name that people see and type.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nothing => "nothing",
            Self::Writes => "writes",
            Self::Reads => "reads",
            Self::Everything => "everything",
        }
    }
}
