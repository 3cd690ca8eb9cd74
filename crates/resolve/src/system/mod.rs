//! The built-in tier.

use crate::source::Memory;

pub(crate) const NAME: &str = "<system>";

pub(crate) fn source() -> Memory {
    Memory::new(NAME)
        .with("manifests/primary-agent-base.yaml", include_str!("primary-agent-base.yaml"))
        .with("manifests/agent-session-base.yaml", include_str!("agent-session-base.yaml"))
        .with("manifests/subagent-base.yaml", include_str!("subagent-base.yaml"))
        .with("manifests/reviewer-base.yaml", include_str!("reviewer-base.yaml"))
        .with("templates/agents-md.hbs", include_str!("agents-md.hbs"))
}
