//! The ladder itself.
//!
//! Each folder with the tier layout is a shelf, which keeps an index of names for each kind. A [`Snapshot`] is a
//! row of shelves, nearest first, and an agent's ladder is the same row with more shelves at either end.

mod layout;
mod lookup;
mod place;
mod resource;
mod shelf;
mod snapshot;

pub use lookup::Resolution;
pub(crate) use place::{Place, Role, join};
pub use resource::Resource;
pub(crate) use shelf::Reading;
pub use snapshot::Snapshot;
