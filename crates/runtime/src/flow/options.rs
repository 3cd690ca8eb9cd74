//! What a host brings to its runs.

use bailiwick_capsule::Redactor;
use bailiwick_host::secrets::Secrets;
use bailiwick_host::workspace::Workspace;
use bailiwick_sandbox::Sandbox;

use super::Error;
use super::plan::Plan;
use crate::engine::Choice;
use crate::notify::Mail;
use crate::runs::journal::Terms;
use crate::workspace::{self, ImageOptions};

/// What a host brings to its runs.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// How agents are opened: the host's variables, engine and approver.
    pub agent: workspace::Options,
    /// How email is sent. Without it, a notification by email is recorded as failed.
    pub mail: Option<Mail>,
}

impl Options {
    /// The secrets for webhooks, in and out. A workspace's author chooses where those go, so a host variable stands
    /// in only if the host has listed its name.
    pub(crate) fn secrets(&self, workspace: &Workspace) -> Result<Secrets, Error> {
        Ok(workspace.secrets(&self.agent.tools.variables)?)
    }

    /// Hides every stored secret, and each host variable that the plan's agents or their models are given.
    pub(super) fn redactor(&self, workspace: &Workspace, plan: &Plan) -> Result<Redactor, Error> {
        let variables = &self.agent.tools.variables;
        let secrets = workspace.secrets(variables)?;
        secrets.verify()?;
        let mut redactor = secrets.redactor();
        for agent in plan.agents.values() {
            let texts = super::spending::providers(agent)
                .flat_map(|provider| provider.token.iter().chain(provider.headers.values()));
            let names = agent
                .secrets()
                .into_iter()
                .chain(texts.flat_map(|text| text.secrets()))
                .chain([Choice::KEY_VARIABLE]);
            names
                .filter_map(|name| variables.get(std::ffi::OsStr::new(name))?.to_str())
                .for_each(|value| redactor.add(value));
        }
        Ok(redactor)
    }

    pub(super) fn terms(&self, workspace: &Workspace) -> Terms {
        let ImageOptions { folder: image, inputs, uploads, .. } = self.agent.image.clone();
        Terms {
            narrowings: self.agent.tools.narrowings.clone(),
            tiers: super::tiers::given(workspace),
            inputs,
            uploads,
            image,
        }
    }

    /// For a run that began on `terms`. This host's narrowings hold as well.
    pub(super) fn under(&self, Terms { mut narrowings, inputs, uploads, image: folder, .. }: Terms) -> Self {
        let mut options = self.clone();
        narrowings.retain(|layer| !self.agent.tools.narrowings.contains(layer));
        options.agent.tools.narrowings.extend(narrowings);
        options.agent.image = ImageOptions { folder, inputs, uploads, ..options.agent.image };
        options
    }

    pub(super) fn equip(&self, sandbox: Sandbox) -> Result<Sandbox, String> {
        match &self.agent.equip {
            Some(equip) => equip(sandbox).map_err(|error| error.to_string()),
            None => Ok(sandbox),
        }
    }
}
