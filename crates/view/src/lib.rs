//! A FUSE file system that shows a folder as a policy allows it, so that the kernel holds any path rule.
//!
//! The caller opens `/dev/fuse` and mounts it, usually in a sandbox's namespaces; this crate answers it.
//!
//! ```
//! use std::io;
//! use std::os::fd::OwnedFd;
//!
//! use bailiwick_policy::Policy;
//! use bailiwick_view::{Protected, View, mount_options};
//!
//! /// Serves `/srv/app`, which `policy` calls `/workspace`, on a device that is already mounted.
//! fn serve(device: OwnedFd, policy: Policy) -> io::Result<View> {
//!     View::builder("/srv/app", "/workspace", policy)
//!         .protect(Protected::GitFolder("/workspace/.git".into()))
//!         .on_refusal(|refusal| eprintln!("{refusal}"))
//!         .serve(device)
//! }
//!
//! // The last argument of `mount("view", target, "fuse", MS_NOSUID | MS_NODEV, ...)`:
//! assert!(mount_options(7, 1000, 1000).starts_with("fd=7,"));
//! ```
//!
//! # Inside
//!
//! One thread (`server`) answers every request and owns all state, so nothing that the sandbox does can come
//! between a verdict (`gate`) and the act (`disk`). What may take long leaves that thread: questions and
//! refusals go to the `liaison`, which alone runs the host's code, and invalidations to the `notifier`.
//!
//! The protocol (`wire`) is spoken here and not through the `fuser` crate, which reports a node's id as its inode
//! number. A view needs one node for each *name*, since verdicts go by path, and the real inode numbers, since
//! git's index records them.
#![cfg(target_os = "linux")]

mod disk;
mod gate;
mod git;
mod liaison;
mod locks;
mod nodes;
mod notifier;
mod server;
mod sys;
mod view;
mod watches;
mod wire;

pub use gate::{Protected, TRUSTED_BY_GIT};
pub use view::{Builder, View, mount_options};
