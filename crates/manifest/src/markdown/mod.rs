//! The formats that are Markdown with optional YAML frontmatter.

mod agent;
mod budget;
mod defaults;
mod eval;
mod flow;
mod frontmatter;
mod lines;
mod lists;
mod network;
mod secret;
mod skill;
mod step;
pub(crate) mod tool;

pub use agent::{Agent, Group, PermissionMode, ToolGrant};
pub use budget::{Budget, Price, Rate, Window};
pub use defaults::{ApiFormat, Defaults, Event, Notify, Provider};
pub use eval::{Assertion, Case, Eval};
pub use flow::{Ending, Flow, Overlap, Trigger};
pub use frontmatter::Frontmatter;
pub use network::{Level, Network};
pub use secret::{MissingSecret, SecretText};
pub use skill::Skill;
pub use step::{Each, Step, Target};
pub use tool::{Code, Tool, Transport};
