//! The site of an Axon project, or of any folder with a `tools/`.

use bailiwick_policy::{Anchors, Document, Grant, Layer, Policy, Rules, escape_path};
use bailiwick_resolve::{Ceiling, Inheritance, Snapshot, Tier};
use bailiwick_sandbox::Sandbox;
use camino::{Utf8Path, Utf8PathBuf};

use super::Site;
use crate::confine;
use crate::secrets::Secrets;
use crate::tools::config::{self, Config, EnvConfig};
use crate::tools::{Equip, Error, Options};
use crate::workspace::{Surroundings, Workspace};

impl Site {
    pub(super) fn of_project(
        surroundings: &Surroundings,
        given: Option<&Layer>,
        mut options: Options,
        equip: Equip<'_>,
    ) -> Result<Self, Error> {
        let workspace = open_project(surroundings)?.held()?;
        let (root, ladder) = (workspace.root().canonicalize_utf8()?, workspace.snapshot()?);
        let (inheritance, apart) = (ladder.inheritance()?, ladder.apart()?);
        let Config { policy: written, escalation, settings } =
            config::evaluate(&workspace.source().canonicalize_utf8()?, &options, equip)?;
        let EnvConfig { needs, passthrough } = settings.env.clone();
        let secrets = secrets_as_variables(&workspace, &needs, &mut options)?;
        settings.withhold(&mut options, &secrets, &inheritance);

        let files: Vec<_> =
            given.into_iter().chain(&options.narrowings).filter_map(confine::file_of).collect();
        let mut layers = given.into_iter().chain(&options.narrowings).cloned();
        let is_hosts_own = written.is_none() && given.is_some() && passthrough.is_empty();
        let base = written.or_else(|| given.and_then(|_| layers.next()));
        let mut base = base.unwrap_or_else(|| Layer::new("the empty policy", Document::default()));
        grant(
            &mut base.document.env.get_or_insert_default().allow,
            passthrough.into_iter().chain(needs.clone()),
        );
        if let Some(knowledge) = shared_knowledge(&ladder).filter(|_| settings.workspace) {
            let knowledge = apart.iter().fold(knowledge, |real, apart| apart.as_seen(&real));
            grant(&mut base.document.fs.get_or_insert_default().read, [escape_path(knowledge.as_str())]);
        }
        let policy = layered(base, layers, &inheritance, &root, surroundings)?;

        let sandbox = confine::with_source(Sandbox::new(policy), apart.as_ref(), ladder.tiers());
        // A policy file that the host names is its own word, unlike a config.
        let sandbox = if is_hosts_own { sandbox } else { secrets.bound(sandbox, needs.clone()) };
        let sources = files
            .into_iter()
            .chain(settings.sources.clone())
            .chain(inheritance.files())
            .chain(ladder.tiers().markers());
        Ok(Self {
            sandbox: sources.fold(sandbox, Sandbox::protect),
            workspace,
            agent: None,
            config: settings,
            folder: root,
            options,
            escalation,
            secret_names: needs,
            secrets,
        })
    }
}

/// Puts the secrets that a project needs among the host's variables, so that they pass in only where every ceiling
/// and narrowing lets them.
fn secrets_as_variables(
    workspace: &Workspace,
    needs: &[String],
    options: &mut Options,
) -> Result<Secrets, Error> {
    let is_needed = |name: &str| needs.iter().any(|needed| needed == name);
    let secrets = workspace.secrets(&options.variables)?.allowing(is_needed);
    options.variables.retain(|name, _| !name.to_str().is_some_and(is_needed));
    options
        .variables
        .extend(secrets.values_of(needs)?.into_iter().map(|(name, value)| (name.into(), value.into())));
    Ok(secrets)
}

fn layered(
    base: Layer,
    mut narrowings: impl Iterator<Item = Layer>,
    inheritance: &Inheritance,
    root: &Utf8Path,
    surroundings: &Surroundings,
) -> Result<Policy, Error> {
    let anchors = |root: &Utf8Path| Anchors::new(root).with_optional_home(surroundings.home.as_ref());
    let mut policy =
        narrowings.try_fold(Policy::new(base, &anchors(root))?, |policy, layer| policy.narrow(layer))?;
    for Ceiling { layer, root: own, .. } in inheritance.ceilings(&[]) {
        let own = own.map_or_else(|| root.to_owned(), |own| own.canonicalize_utf8().unwrap_or(own));
        policy = policy.narrow_at(layer, &anchors(&own))?;
    }
    Ok(policy)
}

/// A folder with a `tools/` is a project of its own, unless it is the `src/` of one.
fn open_project(surroundings: &Surroundings) -> Result<Workspace, Error> {
    let Surroundings { start, tiers, .. } = surroundings;
    let found = Workspace::open(surroundings)?;
    let is_own =
        start.join("tools").is_dir() && *start != found.root() && !found.root().join(config::FILE).exists();
    if !is_own || tiers.iter().any(|(tier, _)| *tier == Tier::Project) {
        return Ok(found);
    }
    let tiers = tiers.iter().cloned().chain([(Tier::Project, start.clone())]).collect();
    Ok(Workspace::open(&Surroundings { tiers, ..surroundings.clone() })?)
}

/// `.agents/data/knowledge`, unless a link leads out of `.agents/`.
fn shared_knowledge(ladder: &Snapshot) -> Option<Utf8PathBuf> {
    let folder = ladder.tiers().folder(Tier::Shared)?.canonicalize_utf8().ok()?.join("data/knowledge");
    folder.canonicalize_utf8().ok().filter(|real| *real == folder)
}

fn grant(list: &mut Option<Grant>, rules: impl IntoIterator<Item = String>) {
    if let Grant::Only(Rules(granted)) = list.get_or_insert_with(|| Grant::Only(Rules::default())) {
        granted.extend(rules);
    }
}
