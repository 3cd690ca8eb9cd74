//! Opening and checking a workspace.
