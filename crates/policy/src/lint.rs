//! Finding rules that cannot be read.

use crate::layer::{Compiled, Role};
use crate::paths::LinkTargets;
use crate::{Anchors, Document, Finding, Layer};

impl Document {
    /// The rules that cannot be read.
    pub fn check(&self) -> Vec<Finding> {
        let anchors = Anchors::new("/\0root").with_home("/\0home");
        Compiled::leniently(Layer::new("", self.clone()), &anchors, Role::Base, &LinkTargets::new()).1
    }
}
