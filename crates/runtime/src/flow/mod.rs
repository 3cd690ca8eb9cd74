//! Runs a workspace's flows, and its agents with a task, as durable [runs](crate::runs).
//!
//! ```no_run
//! use bailiwick_host::workspace::{Surroundings, Workspace};
//! use bailiwick_runtime::Cancel;
//! use bailiwick_runtime::flow::{Options, Runner, Target};
//! use bailiwick_runtime::runs::{Answer, Status};
//!
//! let workspace = Workspace::open(&Surroundings::new("/srv/acme/workspaces/newsletter"))?;
//! let runner = Runner::new(workspace, Options::default());
//!
//! let job = runner.start(Target::Flow("weekly".into()), "Mention the new rye.")?;
//! let run = job.work(&Cancel::new(), &|_| ())?.run;
//!
//! // Days later, in any process:
//! if run.status == Status::AwaitingApproval {
//!     runner.answer(&run.id, None, Answer::approve(None))?.work(&Cancel::new(), &|_| ())?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod assertion;
mod brief;
mod confined;
mod error;
mod fan;
mod gate;
mod groups;
mod items;
mod job;
mod options;
mod outputs;
mod overlap;
mod perform;
mod plan;
mod reply;
mod runner;
mod sequel;
mod session;
mod spending;
mod step;
mod stop;
mod trial;

pub use bailiwick_manifest::{Assertion, Target};

pub use self::error::Error;
pub use self::job::Job;
pub use self::options::Options;
pub(crate) use self::plan::keys_of;
pub use self::runner::Runner;
pub use self::session::{Listener, Update};
pub use self::trial::{Finding, Trial, Verdict};

/// The most bytes of a task, and of a file that a step names.
const MOST_BYTES: usize = 16 << 20;
