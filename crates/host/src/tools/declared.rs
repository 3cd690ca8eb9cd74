//! Tools that Markdown files declare. The host runs each as a guest of its own, so that all tools share one gate.

use std::sync::Arc;

use bailiwick_capsule::{BoxError, Kit};
use bailiwick_manifest::Transport;
use bailiwick_policy::{Anchors, Block, Document, Layer, Policy};
use bailiwick_resolve::{AgentTool, Resource};
use bailiwick_toolset::Diagnostic;
use camino::Utf8Path;

use super::site::Site;
use super::source::Source;
use super::{http, mcp, script};

/// What one file gave.
#[derive(Clone, Default)]
pub(super) struct Declared {
    pub(super) kit: Option<Kit>,
    pub(super) faults: Vec<Diagnostic>,
}

impl Declared {
    pub(super) fn read(site: &Site, path: &Utf8Path, resource: &Arc<Resource>) -> Self {
        match kit(site, path, resource) {
            Ok(kit) => Self { kit, faults: Vec::new() },
            Err(error) => {
                let message = site.secrets.redactor().text(error.to_string());
                Self { kit: None, faults: vec![Diagnostic::error(path, "tool", message)] }
            }
        }
    }
}

fn kit(site: &Site, path: &Utf8Path, resource: &Arc<Resource>) -> Result<Option<Kit>, BoxError> {
    let file = AgentTool::new(resource)?;
    let tool = file.declared().ok_or("it is not a tool file")?;
    if let Some(key) = tool.frontmatter.unenforced.first().map(|key| key.as_str()) {
        return Err(format!("`{key}` is a restriction that is not enforced, so the tool is left out").into());
    }
    // A server has to be started to be listed, and is then given its secrets.
    let is_server = matches!(tool.transport, Transport::McpCommand { .. } | Transport::McpUrl { .. });
    if is_server && is_wholly_denied(site.sandbox.policy(), &file.name) {
        return Ok(None);
    }
    let source = Source::new(site, path, &file, tool)?;
    Ok(Some(match &tool.transport {
        Transport::Http { base, methods, headers, query } => http::kit(source, base, methods, headers, query),
        Transport::Script { code, args, interpreter, secrets } => {
            let args = args.iter().map(|(name, description)| (name, description));
            let program = site.own_ladder()?.program(resource);
            script::kit(source, (code, program), args, interpreter.as_deref(), secrets)?
        }
        Transport::McpCommand { command, args, env } => {
            mcp::Server::command(source, command, args, env, site, resource)?.kit()?
        }
        Transport::McpUrl { url, headers } => mcp::Server::url(source, url, headers).kit()?,
    }))
}

/// Whether deny rules cover every tool that a server of this name could have.
fn is_wholly_denied(policy: &Policy, server: &str) -> bool {
    let any = format!("{server}.{}", "\u{1}".repeat(128));
    let blocks = policy.layers().filter_map(|layer| layer.document.tools.as_ref());
    blocks.filter(|block| block.deny.0.iter().all(|rule| !rule.starts_with('!'))).any(|block| {
        let tools = Some(Block { deny: block.deny.clone(), ..Block::default() });
        let alone =
            Policy::new(Layer::new("", Document { tools, ..Document::default() }), &Anchors::new("/"));
        alone.is_ok_and(|alone| !alone.tool(&any).is_allowed())
    })
}
