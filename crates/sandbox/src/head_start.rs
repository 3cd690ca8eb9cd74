//! The part of a start that needs no policy.

use crate::platform::Preparation;

/// Makes one sandbox's namespaces on another processor, while the host reads its policy or does other work. That takes
/// about a millisecond off the [command](crate::Command::head_start) that gets it.
///
/// It changes nothing else, and is passed over where the start needs a cgroup or has no namespaces.
#[derive(Debug)]
#[must_use]
pub struct HeadStart(pub(crate) Preparation);

impl HeadStart {
    /// Begins, and returns at once.
    pub fn begin() -> Self {
        Self(Preparation::begin())
    }
}
