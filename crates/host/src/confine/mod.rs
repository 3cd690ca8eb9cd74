//! Confining a command or a capsule: in place, in an image, or in an agent's view.
