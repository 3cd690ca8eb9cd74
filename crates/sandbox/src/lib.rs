//! Starts a process that the kernel holds to a policy, along with everything that it starts.
//!
//! A [`Sandbox`] is a policy and its surroundings; each [`spawn`](Sandbox::spawn) confines one [`Command`].
//! There is no helper program to install and no need for root, and the cost of a start does not depend on the
//! size of the host process or of the granted folders.
//!
//! ```
//! use bailiwick_policy::{Anchors, Layer, Policy};
//! use bailiwick_sandbox::{Command, Sandbox, Stdio};
//!
//! let project = tempfile::tempdir()?;
//! std::fs::write(project.path().join("notes.txt"), "hello")?;
//! let document = serde_json::from_str(r#"{"fs": {"read": "./**"}, "proc": {"allow": "cat *"}}"#)?;
//! let root = project.path().to_str().ok_or("not UTF-8")?;
//! let policy = Policy::new(Layer::new("example", document), &Anchors::new(root))?;
//!
//! let command = Command::new("sh").args(["-c", "cat notes.txt; echo bye > notes.txt"]).stdout(Stdio::Piped);
//! let output = Sandbox::new(policy).spawn(command)?.output()?;
//!
//! assert_eq!(output.stdout, b"hello");
//! assert!(!output.exit.success());
//! assert_eq!(std::fs::read(project.path().join("notes.txt"))?, b"hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Whatever the policy asks that this machine cannot enforce is a [`Gap`], and stops the start unless the host
//! [accepts](Sandbox::accept) it by name.

#![cfg_attr(not(confines), allow(dead_code, reason = "most settings matter only where the kernel confines"))]

mod child;
mod command;
mod environment;
mod error;
mod gap;
mod head_start;
mod proxy;
mod referee;
mod sandbox;
mod support;
mod upstream;
mod watch;

#[cfg_attr(confines, path = "linux/mod.rs")]
#[cfg_attr(not(confines), path = "unconfined.rs")]
mod platform;

// Never compiled as a module, but so `cargo fmt` finds it.
#[cfg(any())]
#[path = "../init/main.rs"]
mod init;

pub use child::{Child, Exit, Handle, Output};
pub use command::{Command, Stdio};
pub use error::Error;
pub use gap::{Gap, GapKind};
pub use head_start::HeadStart;
pub use proxy::Proxy;
pub use sandbox::Sandbox;
pub use support::{Mechanism, Support};
pub use upstream::Resolver;
pub use watch::Watch;
