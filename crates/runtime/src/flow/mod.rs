//! Runs a workspace's flows, and its agents with a task, as durable [runs](crate::runs).
//!
//! ```
//! use bailiwick_host::workspace::{Surroundings, Workspace};
//! use bailiwick_runtime::Cancel;
//! use bailiwick_runtime::engine::{Choice, Provider};
//! use bailiwick_runtime::flow::{Options, Runner, Target};
//! use bailiwick_runtime::runs::{Answer, Status};
//!
//! # let (scratch, server) = (tempfile::tempdir()?, scripted_model::Server::new(|_| scripted_model::Reply::text("Done.")));
//! # let (desk, base_url) = (camino::Utf8Path::from_path(scratch.path()).ok_or("not UTF-8")?, server.url());
//! # ["agents/writer", "flows"].iter().try_for_each(|folder| std::fs::create_dir_all(desk.join(folder)))?;
//! std::fs::write(desk.join("agents/writer/agent.md"), "You write the bakery's letter.")?;
//! std::fs::write(desk.join("flows/weekly.md"), "1. [[writer]] - draft it\n2! [[writer]] - send it")?;
//!
//! let mut options = Options::default();
//! options.agent.engine = Choice::provider(Provider::at(base_url).model("qwen3"));
//! let runner = Runner::new(Workspace::open(&Surroundings::new(desk))?, options);
//!
//! let job = runner.start(Target::Flow("weekly".into()), "Mention the new rye.")?;
//! let run = job.work(&Cancel::new(), &|_| ())?.run;
//! assert_eq!(run.status, Status::AwaitingApproval);
//!
//! // Days later, in any process:
//! let done = runner.answer(&run.id, None, Answer::approve(None))?.work(&Cancel::new(), &|_| ())?;
//! assert_eq!(done.reply.as_deref(), Some("Done."));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod archive;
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
mod outage;
mod outputs;
mod overlap;
mod perform;
mod plan;
mod reply;
mod runner;
mod schema;
mod sequel;
mod session;
mod spending;
mod step;
mod stop;
mod tiers;
mod trial;

pub use bailiwick_manifest::Target;

pub use self::error::Error;
pub use self::job::Job;
pub use self::options::Options;
pub(crate) use self::plan::keys_of;
pub use self::runner::Runner;
pub use self::session::{Listener, Update};
pub(crate) use self::trial::{Trial, Verdict};

/// The most bytes of a task, and of a file that a step names.
const MOST_BYTES: usize = 16 << 20;
