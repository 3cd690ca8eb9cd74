//! `deploy --to postgres://...`, and `--tier TIER=postgres://...`.

use std::collections::BTreeMap;
use std::sync::Arc;

use bailiwick_deploy::postgres::{Address, Channel};
use bailiwick_host::deploy::{self, tier_of};
use bailiwick_resolve::{Source, Tier};
use camino::{Utf8Path, Utf8PathBuf};
use parking_lot::Mutex;

use super::show::Shown;
use super::{Deploy, deployer, refusal};
use crate::context::{Context, Failure, folder_variable};

fn address(url: &str) -> Result<Address, Failure> {
    let address = Address::parse(url).map_err(Failure::usage)?;
    Ok(std::env::var("PGPASSWORD").iter().fold(address, |address, password| address.or_password(password)))
}

pub(super) fn run(deploy: &Deploy, context: &Context) -> Result<(), Failure> {
    if deploy.branch.is_some() || deploy.remote.is_some() {
        return Err(Failure::usage("previews and git remotes need an account's folder, not a database"));
    }
    let (source, address) = (deploy.source(context)?, address(&deploy.to)?);
    let known = deploy.tier.or_else(|| implied_tier(deploy, &source, &address));
    if known.is_none() && deploy.dir.is_none() && deploy.rollback.is_some() {
        return Err(Failure::usage("say what to roll back: --as org, or --name for a workspace"));
    }
    let tier = known.unwrap_or(Tier::Org);
    // A fleet has one account, and many workspaces and modules.
    let is_named =
        deploy.name.is_some() || (address.name().is_none() && matches!(tier, Tier::Project | Tier::Biome));
    let channel = Channel::new(if is_named { address.named(deploy.name(&source))? } else { address }, tier);

    if deploy.history {
        let history = channel.history()?;
        return context.print(&history, Shown(&history));
    }
    let (deployer, options) = (deployer(context)?, deploy.options());
    let report = match (deploy.rollback, known) {
        (Some(number), _) => deployer.republish(&channel, number, &options),
        (None, Some(_)) => deployer.publish(&source, &channel, &options),
        (None, None) => deployer.publish_guessed(&source, &channel, &options),
    };
    let report = report.map_err(|error| refusal(context, error))?;
    context.print(&report, Shown(&report))
}

/// A name without a folder means a workspace, whatever folder the command was started in.
fn implied_tier(deploy: &Deploy, folder: &Utf8Path, address: &Address) -> Option<Tier> {
    let needs_no_folder = deploy.dir.is_none() && (deploy.history || deploy.rollback.is_some());
    match deploy.name.as_deref().or(address.name()) {
        Some(name) if needs_no_folder && name != "default" => Some(Tier::Project),
        _ => tier_of(folder),
    }
}

/// Where a worker keeps its copies. An account's secrets and spending may be there too, so it is not the cache.
fn state_folder(context: &Context) -> Result<Utf8PathBuf, Failure> {
    let state =
        folder_variable("XDG_STATE_HOME").or_else(|| Some(context.home.as_ref()?.join(".local/state")));
    Ok(state
        .ok_or_else(|| Failure::new("there is no home for a tier's copy; set XDG_STATE_HOME"))?
        .join("bailiwick"))
}

/// The tier at `url`. A process follows each only once, however often it opens its workspace.
pub(crate) fn follow(context: &Context, tier: Tier, url: &str) -> Result<Arc<dyn Source>, Failure> {
    type Followed = BTreeMap<(Tier, String), Arc<dyn Source>>;
    static FOLLOWED: Mutex<Followed> = Mutex::new(BTreeMap::new());

    let mut followed = FOLLOWED.lock();
    if let Some(source) = followed.get(&(tier, url.to_owned())) {
        return Ok(Arc::clone(source));
    }
    let replica =
        deploy::follow(&Channel::new(address(url)?, tier), &context.start, &state_folder(context)?)?;
    Ok(Arc::clone(followed.entry((tier, url.to_owned())).or_insert(Arc::new(replica))))
}
