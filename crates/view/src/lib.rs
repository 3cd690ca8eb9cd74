//! A FUSE file system that shows a folder as a policy allows it, so that the kernel holds any path rule.
//!
//! The caller opens `/dev/fuse` and mounts it, usually in a sandbox's namespaces; this crate answers it.
//!
//! ```standalone_crate
//! use std::ffi::CString;
//! use std::fs::{self, File};
//! use std::os::fd::AsRawFd;
//!
//! use bailiwick_policy::{Anchors, Layer, Policy};
//! use bailiwick_view::{View, mount_options};
//! use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};
//!
//! # if std::env::var_os("IN_NAMESPACE").is_none() {
//! #     let mut again = std::process::Command::new("unshare");
//! #     again.args(["--map-root-user", "--mount"]).arg(std::env::current_exe()?).env("IN_NAMESPACE", "1");
//! #     return Ok(assert!(again.status()?.success()));
//! # }
//! // This runs under `unshare --map-root-user --mount`, where any user may mount.
//! let (source, target) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! fs::write(source.path().join("notes"), "hello")?;
//! fs::write(source.path().join(".env"), "TOKEN=1")?;
//!
//! let device = File::options().read(true).write(true).open("/dev/fuse")?;
//! let options = CString::new(mount_options(device.as_raw_fd(), 0, 0))?;
//! mount("view", target.path(), "fuse", MountFlags::NOSUID | MountFlags::NODEV, &*options)?;
//!
//! let document = serde_json::from_str(r#"{"fs": {"write": "./**", "deny": ".env"}}"#)?;
//! let policy = Policy::new(Layer::new("example", document), &Anchors::new("/workspace"))?;
//! let _view = View::builder(source.path(), "/workspace", policy)
//!     .on_refusal(|refusal| eprintln!("{refusal}"))
//!     .serve(device.into())?;
//!
//! assert_eq!(fs::read_to_string(target.path().join("notes"))?, "hello");
//! assert!(fs::read(target.path().join(".env")).is_err());
//! unmount(target.path(), UnmountFlags::DETACH)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Inside
//!
//! The `server` owns all state and handles one request at a time, so nothing that the sandbox does can come between
//! a verdict (`gate`) and the act (`disk`). What may take long leaves its threads: questions and refusals go to the
//! `liaison`, which alone runs the host's code, and invalidations to the `notifier`.
//!
//! The protocol (`wire`) is spoken here and not through the `fuser` crate, which reports a node's id as its inode
//! number. A view needs one node for each *name*, since verdicts go by path, and the real inode numbers, since
//! git's index records them.
#![cfg(target_os = "linux")]

mod callers;
mod cores;
mod disk;
mod gate;
mod git;
mod liaison;
mod locks;
mod nodes;
mod notifier;
mod server;
mod skeleton;
mod sys;
mod view;
mod volumes;
mod watches;
mod wire;

pub use gate::{Protected, TRUSTED_BY_GIT};
pub use skeleton::{Bone, Miss, Skeleton};
pub use view::{Builder, View, mount_options};
