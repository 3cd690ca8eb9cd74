//! `deploy --to postgres://...`, and `--tier TIER=postgres://...`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use bailiwick_deploy::postgres::{Address, Channel};
use bailiwick_host::deploy::{ChangeKind, Options};
use bailiwick_resolve::deployed::AXON_CONFIG;
use bailiwick_resolve::{Source, Tier, Tiers};
use camino::{Utf8Path, Utf8PathBuf};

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
    let tier = deploy.tier.map_or_else(|| guess_tier(deploy, &source, &address), Ok)?;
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
        if deploy.tier.is_none() && tier == Tier::Org && !is_account(&source) {
            refuse_to_drop_a_ceiling(&channel, &source)?;
        }
        let staged = channel.stage(&source)?;
        deployer(context)?.check_as(&source, tier).map_err(|error| refusal(context, error))?;
        staged.publish(&deploy.options())?
    };
    context.print(&report, Shown(&report))
}

fn is_account(folder: &Utf8Path) -> bool {
    folder.join("library").is_dir() || folder.join("workspaces").is_dir()
}

fn guess_tier(deploy: &Deploy, folder: &Utf8Path, address: &Address) -> Result<Tier, Failure> {
    let has = |name| folder.join(name).exists();
    let has_manifests = has("manifests") || has("workspace-manifests");
    let is_workspace =
        has("agents") || has("flows") || has(AXON_CONFIG) || (has("AGENTS.md") && has_manifests);
    let needs_no_folder = deploy.dir.is_none() && (deploy.history || deploy.rollback.is_some());
    match deploy.name.as_deref().or(address.name()) {
        Some(name) if needs_no_folder && name != "default" => Ok(Tier::Project),
        _ if is_account(folder) => Ok(Tier::Org),
        _ if is_workspace => Ok(Tier::Project),
        _ if needs_no_folder && deploy.rollback.is_some() => {
            Err(Failure::usage("say what to roll back: --as org, or --name for a workspace"))
        }
        _ => Ok(Tier::Org),
    }
}

/// A folder that is only guessed to be the account must not take the ceiling from every worker.
fn refuse_to_drop_a_ceiling(channel: &Channel, folder: &Utf8Path) -> Result<(), Failure> {
    let mut dry = Options::default();
    dry.dry_run = true;
    let changes = channel.stage(folder)?.publish(&dry)?.changes;
    let mut removed =
        changes.iter().filter(|change| change.kind == ChangeKind::Removed).map(|change| &change.path);
    match removed
        .find(|path| ["policy.", "library/", "AGENTS.md"].iter().any(|start| path.starts_with(start)))
    {
        Some(path) => Err(Failure::new(format!(
            "{folder} does not look like the account, and would remove `{path}` from {channel}; say what it is with --as"
        ))),
        None => Ok(()),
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
    let replica = Channel::new(address(url)?, tier).follow(&state_folder(context)?, data)?;
    Ok(Arc::clone(followed.entry((tier, url.to_owned())).or_insert(Arc::new(replica))))
}
