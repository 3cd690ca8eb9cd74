//! The check that comes before a deploy.

use std::fmt;
use std::sync::Arc;

use bailiwick_manifest::Diagnostic;
use bailiwick_resolve::deployed::{AXON_CONFIG, Deployment};
use bailiwick_resolve::{Kind, Tier};
use camino::Utf8Path;

use super::{Error, Options, Report, Target};
use crate::workspace::{self, Checked, Surroundings, Workspace};

/// Checks folders, and deploys those that pass.
#[derive(Clone)]
pub struct Deployer {
    pub(super) host: Surroundings,
    further: Arc<dyn Fn(&mut Checked) + Send + Sync>,
}

impl fmt::Debug for Deployer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Deployer").field("host", &self.host).finish_non_exhaustive()
    }
}

impl Deployer {
    /// A folder is checked with the tiers that `host` gives by name, and none that merely lie around it.
    pub fn new(host: Surroundings) -> Self {
        Self { host, further: Arc::new(|_| ()) }
    }

    /// Adds to each check, such as with `Checked::evaluate_configs`.
    #[must_use]
    pub fn also_checking(self, further: impl Fn(&mut Checked) + Send + Sync + 'static) -> Self {
        Self { further: Arc::new(further), ..self }
    }

    /// Checks the workspace in `folder`, and publishes it as `target`.
    ///
    /// # Errors
    /// If it has errors, or the account refuses it. Nothing has changed then.
    pub fn deploy(&self, folder: &Utf8Path, target: &Target, options: &Options) -> Result<Report, Error> {
        // Listed before the check, so that a file which changes after it is noticed.
        let staged = target.stage(folder)?;
        self.check_for(folder, target)?;
        Ok(staged.publish(options)?)
    }

    /// Rolls back to the revision that [`Target::recall`] finds, if that passes the check with the account as it is now.
    ///
    /// # Errors
    /// If it does not, or the history has no such revision.
    pub fn rollback(&self, target: &Target, number: Option<u64>, options: &Options) -> Result<Report, Error> {
        let staged = target.recall(number)?;
        self.check_for(staged.folder(), target)?;
        Ok(staged.publish(options)?)
    }

    /// Checks the workspace in `folder` with the library and the ceilings of `target`'s account.
    pub(super) fn check_for(&self, folder: &Utf8Path, target: &Target) -> Result<(), Error> {
        self.check(folder, Tier::Project, Some(target.account()).filter(|account| account.is_dir()))
    }

    pub(super) fn check(
        &self,
        folder: &Utf8Path,
        tier: Tier,
        account: Option<&Utf8Path>,
    ) -> Result<(), Error> {
        let alone =
            Workspace::alone(&Surroundings { start: folder.to_owned(), ..self.host.clone() }, tier, account)?;
        if let Some(lack) = lack(&alone, tier)? {
            return Err(Error::Incomplete(lack));
        }
        let mut checked = alone.check_alone()?;
        (self.further)(&mut checked);
        checked.diagnostics.retain(Diagnostic::is_error);
        if checked.diagnostics.is_empty() { Ok(()) } else { Err(Error::Refused(checked.diagnostics)) }
    }

    /// The workspace that a deploy to `target` made, at the revision in its `report`, even while that waits.
    ///
    /// # Errors
    /// If the workspace or the revision is gone.
    pub fn open(&self, target: &Target, report: &Report) -> Result<Workspace, Error> {
        let place = Deployment::new(target.account(), &report.name);
        let workspace = Workspace::open(&Surroundings { start: place.workspace(), ..self.host.clone() })?;
        let Some(number) = report.revision else { return Ok(workspace) };
        let source = place.open(number).map_err(workspace::Error::of("open", &place.revision(number)))?;
        Ok(workspace.with_project(Arc::new(source))?)
    }
}

/// The name that the workspace in a folder goes by, unless it is given another.
pub fn name_of(folder: &Utf8Path) -> &str {
    // A revision's folder, such as `current/` leads to, is named for its number.
    let named = if Deployment::holding(folder).is_some() { folder.ancestors().nth(2) } else { Some(folder) };
    named.and_then(Utf8Path::file_name).unwrap_or_default()
}

/// What keeps a folder from being a whole tier. The wrong folder would replace a good revision, and its ceiling.
fn lack(alone: &Workspace, tier: Tier) -> Result<Option<&'static str>, Error> {
    let ladder = alone.snapshot()?;
    let has = |kind| ladder.resources_in(kind, tier..=tier).map_or(true, |own| !own.is_empty());
    Ok(match tier {
        Tier::Project if alone.root().join(AXON_CONFIG).is_file() => None,
        Tier::Project if !has(Kind::AgentsMd) => Some("an AGENTS.md"),
        Tier::Project if !has(Kind::Agent) && !has(Kind::Manifest) => {
            Some("an agent in `agents/` or a manifest in `manifests/`")
        }
        _ => (!Kind::ALL.into_iter().any(has)).then_some("any file of a tier, such as `policy.yaml`"),
    })
}
