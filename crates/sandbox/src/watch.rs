//! How closely calls are watched for the refusals that the kernel makes alone.

/// Which of the paths that a mount or Landlock refuses reach the [listener](crate::Sandbox::on_refusal).
///
/// The kernel tells no one of those, so each call that might be refused is stopped for a few microseconds to be
/// looked at. What is enforced is the same at every level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Watch {
    /// None: no call is stopped.
    Nothing,
    /// Writes. Reading stays at native speed.
    #[default]
    Writes,
    /// Also each look for a file that the host has and the sandbox hides. Scans take several times as long.
    Everything,
}

impl Watch {
    /// Every level.
    pub const ALL: &[Self] = &[Self::Nothing, Self::Writes, Self::Everything];

    /// The name that people see and type.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nothing => "nothing",
            Self::Writes => "writes",
            Self::Everything => "everything",
        }
    }
}
