//! An agent's policy: what its file grants, what its file takes away, and the tiers' ceilings.

use bailiwick_manifest::{Group, Level, PermissionMode, Tool, Transport};
use bailiwick_policy::{Anchors, Block, Document, FsBlock, Grant, Layer, Policy, Rules, escape_word};
use camino::Utf8Path;

use super::reach::Reach;
use super::tools::add_rule;
use super::{Agent, AgentTool};
use crate::error::Gathered;
use crate::inherit::only_hosts;
use crate::{Ceiling, Error, Tier};

/// The name of the layer that keeps an agent from the secrets and from other workspaces.
const BOUNDS: &str = "the workspace's bounds";

impl Agent {
    /// All that the agent may do in its workspace, with every ceiling applied. `home` is where `~/` rules start.
    ///
    /// # Errors
    /// If there is no workspace on disk, or a file asks for a restriction that is not enforced.
    pub fn policy(&self, home: Option<&Utf8Path>) -> Result<Policy, Error> {
        Gathered(self.unenforced()).or(())?;
        let anchors = |root: &Utf8Path| Anchors::new(root).with_optional_home(home);
        let tiers = self.ladder.tiers();
        let mut policy =
            Policy::new(tiers.following_data(self.grants()?, None, home), &anchors(&self.root()?))?;
        for Ceiling { layer, root } in self.ceilings() {
            let root = root.map(|root| root.canonicalize_utf8().unwrap_or(root));
            // The bounds close the real data to whoever works on a copy of it.
            let layer =
                if layer.name == BOUNDS { layer } else { tiers.following_data(layer, root.as_deref(), home) };
            policy = match root {
                Some(root) => policy.narrow_at(layer, &anchors(&root))?,
                None => policy.narrow(layer)?,
            };
        }
        Ok(policy)
    }

    /// The first layer of [`Agent::policy`]: the usual grants, or those of the agent's own `policy`.
    ///
    /// # Errors
    /// If there is no workspace on disk.
    pub fn grants(&self) -> Result<Layer, Error> {
        let reach = Reach::new(self)?;
        let own = self.own_policy();
        let mut fs = match own.fs {
            Some(fs) if has_grants(&fs) => fs,
            restrictions => reach.usual(restrictions.unwrap_or_default()),
        };
        if let Some(knowledge) = reach.shared_knowledge().filter(|_| self.definition.workspace) {
            fs.read = Some(match fs.read {
                Some(Grant::Everything) => Grant::Everything,
                Some(Grant::Only(Rules(rules))) => rules.into_iter().chain([knowledge]).collect(),
                None => [knowledge].into_iter().collect(),
            });
        }
        let Layer { name, document } = self.grants_in_image();
        Ok(Layer::new(name, Document { fs: Some(fs), ..document }))
    }

    /// The other layers of [`Agent::policy`]: what its own path grants cannot open, what its file takes away, then
    /// the tiers' ceilings.
    pub fn ceilings(&self) -> Vec<Ceiling> {
        // In a layer apart, no `!` exception of the agent's can undo these rules.
        let reach = self.own_policy().fs.filter(has_grants).and_then(|_| Reach::new(self).ok());
        let bounds = reach.iter().flat_map(Reach::out_of_bounds);
        let bounds = bounds.map(|fs| Ceiling::new(BOUNDS, Document { fs: Some(fs), ..Document::default() }));
        bounds.chain(self.written_ceilings()).collect()
    }

    fn written_ceilings(&self) -> Vec<Ceiling> {
        let own = Some(self.restrictions()).filter(|document| *document != Document::default());
        let own = own.map(|document| Ceiling::new(self.resource.file(), document));
        own.into_iter().chain(self.inheritance.ceilings(&self.tool_hosts())).collect()
    }

    /// The grants that do not speak of the workspace's folders, and so hold in an image too.
    pub(crate) fn grants_in_image(&self) -> Layer {
        let usual = Document {
            network: Some(Block { allow: Some(self.hosts().into_iter().collect()), ..Block::default() }),
            proc: Some(Block { allow: Some(self.commands()), ..Block::default() }),
            tools: Some(Block { allow: self.calls.allow.clone(), ..Block::default() }),
            ..Document::default()
        };
        Layer::new(self.resource.file(), usual.extend(&Document { fs: None, ..self.own_policy() }))
    }

    /// What still binds the agent when a manifest makes the grants.
    pub(crate) fn restrictions_in_image(&self) -> Vec<Ceiling> {
        let mut own = self.own_policy();
        own.fs = own.fs.map(|fs| FsBlock { read: None, write: None, otherwise: None, ..fs });
        let network = self.definition.network.as_ref().map(|_| Document {
            network: Some(Block { allow: Some(self.hosts().into_iter().collect()), ..Block::default() }),
            ..Document::default()
        });
        let own = [own].into_iter().chain(network).filter(|document| *document != Document::default());
        own.map(|document| Ceiling::new(self.resource.file(), document))
            .chain(self.written_ceilings())
            .collect()
    }

    /// A manifest's `permissions` know MCP as a whole. This adds the names that the agent calls its servers by.
    pub(crate) fn name_servers_in(&self, permissions: &mut Document) {
        let denied = permissions.tools.as_mut().map(|tools| &mut tools.deny);
        let Some(denied) = denied.filter(|rules| rules.0.iter().any(|rule| rule == "mcp")) else { return };
        let is_server =
            |tool: &Tool| matches!(tool.transport, Transport::McpCommand { .. } | Transport::McpUrl { .. });
        let servers = self.tools.iter().filter(|tool| tool.declared().is_some_and(is_server));
        servers.for_each(|server| add_rule(denied, &server.name));
    }

    fn own_policy(&self) -> Document {
        self.definition.policy.as_ref().map(|policy| policy.document.clone()).unwrap_or_default()
    }

    /// `permissionMode`, `disallowedTools` and `ask`, which hold over the agent's own `policy` too.
    fn restrictions(&self) -> Document {
        let nothing_if = |holds: bool| holds.then(|| Grant::Only(Rules::default()));
        let is_plan = self.definition.permission_mode == Some(PermissionMode::Plan);
        let fs = FsBlock {
            write: nothing_if(is_plan || self.refused.contains(&Group::Write)),
            ..FsBlock::default()
        };
        let proc = Block {
            allow: self.refused.contains(&Group::Code).then(|| self.tool_commands().collect()),
            escalate: self.asks.contains(&Group::Code).then_some("*").into_iter().collect(),
            ..Block::default()
        };
        let mut tools = Block { allow: None, ..self.calls.clone() };
        tools.deny.0.extend(
            is_plan.then(|| [Group::Write.as_str().to_owned(), "write.*".to_owned()]).into_iter().flatten(),
        );
        let closed = self
            .definition
            .network
            .as_ref()
            .filter(|network| network.level == Level::None && network.allow.is_empty());
        Document {
            fs: Some(fs).filter(|fs| *fs != FsBlock::default()),
            proc: Some(proc).filter(|proc| *proc != Block::default()),
            tools: Some(tools).filter(|tools| *tools != Block::default()),
            ..closed.map(|network| only_hosts(network, &[])).unwrap_or_default()
        }
    }

    /// The declared tools whose needs are granted with them. Those of `.agents/` bring no authority.
    fn trusted_tools(&self) -> impl Iterator<Item = (&AgentTool, &Tool)> {
        self.tools
            .iter()
            .filter(|tool| tool.resource.tier() != Tier::Shared)
            .filter_map(|tool| Some((tool, tool.declared()?)))
    }

    pub(crate) fn tool_hosts(&self) -> Vec<String> {
        self.trusted_tools().filter_map(|(_, tool)| tool.host()).map(str::to_owned).collect()
    }

    /// Its tools' hosts, and those of the nearest `network:`.
    fn hosts(&self) -> Vec<String> {
        let nearest = self
            .definition
            .network
            .as_ref()
            .or_else(|| self.inheritance.nearest(|defaults| defaults.network.as_ref()));
        let mut hosts = match nearest {
            Some(network) => network.rules(&[]),
            None => self.groups.contains(&Group::Web).then(|| "*".to_owned()).into_iter().collect(),
        };
        hosts.extend(self.tool_hosts());
        hosts
    }

    fn commands(&self) -> Grant {
        if self.groups.contains(&Group::Code) { Grant::Everything } else { self.tool_commands().collect() }
    }

    /// The one command line that each script tool and each MCP server needs.
    fn tool_commands(&self) -> impl Iterator<Item = String> {
        self.trusted_tools().filter_map(|(file, tool)| match &tool.transport {
            Transport::Script { interpreter, .. } => {
                let program = self.ladder.program(&file.resource)?.file;
                let words =
                    interpreter.iter().flat_map(|words| words.split_whitespace()).chain([program.as_str()]);
                Some(words.map(escape_word).chain(["*".to_owned()]).collect::<Vec<_>>().join(" "))
            }
            Transport::McpCommand { command, args, .. } => Some(
                [command].into_iter().chain(args).map(|word| escape_word(word)).collect::<Vec<_>>().join(" "),
            ),
            _ => None,
        })
    }
}

fn has_grants(fs: &FsBlock) -> bool {
    fs.read.is_some() || fs.write.is_some()
}
