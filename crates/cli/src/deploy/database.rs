//! `deploy --to postgres://...`, and `--tier TIER=postgres://...`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use bailiwick_deploy::postgres::{Address, Channel};
use bailiwick_resolve::deployed::AXON_CONFIG;
use bailiwick_resolve::{Source, Tier, Tiers};

use super::show::Shown;
use super::{Deploy, deployer, refusal};
use crate::context::{Context, Failure};
use crate::image::cache_folder;

fn address(url: &str) -> Result<Address, Failure> {
    let address = Address::parse(url).map_err(Failure::usage)?;
    Ok(std::env::var("PGPASSWORD").iter().fold(address, |address, password| address.or_password(password)))
}

pub(super) fn run(deploy: &Deploy, context: &Context) -> Result<(), Failure> {
    if deploy.branch.is_some() || deploy.remote.is_some() {
        return Err(Failure::usage("previews and git remotes need an account's folder, not a database"));
    }
    let (source, address) = (deploy.source(context)?, address(&deploy.to)?);
    let has = |name| source.join(name).exists();
    let is_workspace = (has("agents") || has(AXON_CONFIG)) && !has("library") && !has("workspaces");
    let tier = deploy.tier.unwrap_or(if is_workspace { Tier::Project } else { Tier::Org });
    // A fleet has one account, and many workspaces and modules.
    let is_named =
        deploy.name.is_some() || (address.name().is_none() && matches!(tier, Tier::Project | Tier::Biome));
    let channel = Channel::new(if is_named { address.named(deploy.name(&source))? } else { address }, tier);

    if deploy.history {
        let history = channel.history()?;
        return context.print(&history, Shown(&history));
    }
    let report = if let Some(number) = deploy.rollback {
        channel.rollback(number, &deploy.options())?
    } else {
        let staged = channel.stage(&source)?;
        deployer(context)?.check_as(&source, tier).map_err(|error| refusal(context, error))?;
        staged.publish(&deploy.options())?
    };
    context.print(&report, Shown(&report))
}

/// The tier at `url`. A process follows each only once, however often it opens its workspace.
pub(crate) fn follow(context: &Context, tier: Tier, url: &str) -> Result<Arc<dyn Source>, Failure> {
    type Followed = BTreeMap<(Tier, String), Arc<dyn Source>>;
    static FOLLOWED: Mutex<Followed> = Mutex::new(BTreeMap::new());

    let mut followed = FOLLOWED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(source) = followed.get(&(tier, url.to_owned())) {
        return Ok(Arc::clone(source));
    }
    // Secrets, spending and what agents write stay in the folder that the tier would have had.
    let local = Tiers::discover(&context.start);
    let data = match tier {
        Tier::Project => local.folder(tier).or(Some(&context.directory)),
        Tier::Org => local.folder(tier).filter(|account| local.folder(Tier::Project) != Some(account)),
        _ => None,
    };
    let replica = Channel::new(address(url)?, tier).follow(&cache_folder(context)?, data)?;
    Ok(Arc::clone(followed.entry((tier, url.to_owned())).or_insert(Arc::new(replica))))
}
