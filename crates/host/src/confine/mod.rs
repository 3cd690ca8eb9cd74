//! Confining a command: in place, in an image, or in an agent's view of its workspace.
//!
//! Each function gives a [`Sandbox`], to which a host adds its environment, approver and listener.
//!
//! ```
//! use bailiwick_host::confine::{self, Command, Stdio};
//! use bailiwick_policy::Anchors;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let scratch = tempfile::tempdir()?;
//! # let project = camino::Utf8Path::from_path(scratch.path()).ok_or("not UTF-8")?;
//! let file = project.join("policy.yaml");
//! std::fs::write(&file, "{fs: {read: ./**}, proc: {allow: ls}}")?;
//!
//! let sandbox = confine::in_place(&file, &[], &Anchors::new(project))?.host_environment(std::env::vars_os());
//! let output = sandbox.spawn(Command::new("ls").stdout(Stdio::Piped))?.output()?;
//! assert_eq!(output.stdout, b"policy.yaml\n");
//! # Ok(()) }
//! ```

mod installation;

use bailiwick_mount::{Image, Secrets};
use bailiwick_policy::{Anchors, Grant, Layer, LoadError, Policy};
use bailiwick_resolve::deployed::Apart;
use bailiwick_resolve::{Tier, Tiers};
pub use bailiwick_sandbox::{Child, Command, Exit, Gap, GapKind, Sandbox, Stdio};
use camino::{Utf8Path, Utf8PathBuf};

pub use self::installation::Installation;
use crate::workspace::{self, AgentView, read_policy};

/// Where an image is seen inside, on a machine with namespaces.
pub const WORKSPACE: &str = "/workspace";

/// Why a sandbox could not be described.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A policy file is missing or broken.
    #[error(transparent)]
    File(#[from] workspace::Error),
    /// A rule cannot be compiled.
    #[error(transparent)]
    Policy(#[from] LoadError),
    /// The image is in flux, or a credential that it requires is missing.
    #[error(transparent)]
    Image(#[from] bailiwick_mount::Error),
}

/// The policy in a file, with its narrowings, over the folders where they are. Neither that file nor one that a
/// narrowing was [read](read_policy) from can be written from inside.
pub fn in_place(policy: &Utf8Path, narrowings: &[Layer], anchors: &Anchors) -> Result<Sandbox, Error> {
    let policy = absolute(policy);
    let sandbox = Sandbox::new(Policy::new(read_policy(&policy)?, anchors)?).protect(policy);
    // A root that is a deployed workspace shows its source, as it would to an agent.
    let source = Tiers::new().with(Tier::Project, sandbox.policy().root()).settled();
    let (apart, tiers) =
        source.and_then(|tiers| Ok((Apart::of(&tiers)?, tiers))).map_err(workspace::Error::from)?;
    narrowed(with_source(sandbox, apart.as_ref(), &tiers), narrowings, |layer| layer)
}

/// An image at [`WORKSPACE`], with its policy, slot modes and environment.
///
/// The file `policy` is the base where the manifest has no policy, and narrows it where it has. For as long as
/// the sandbox, a clone of it or one of its commands lasts, no apply resets the image's work.
pub fn in_image(
    image: &Image,
    policy: Option<&Utf8Path>,
    narrowings: &[Layer],
    home: Option<&Utf8Path>,
    secrets: &dyn Secrets,
) -> Result<Sandbox, Error> {
    with_environment(around_image(image, policy, narrowings, home)?, image, secrets)
}

/// As [`in_image`], without the environment.
pub(crate) fn around_image(
    image: &Image,
    policy: Option<&Utf8Path>,
    narrowings: &[Layer],
    home: Option<&Utf8Path>,
) -> Result<Sandbox, Error> {
    let supplied = policy.map(absolute);
    let anchors = Anchors::new(image.folder()).with_optional_home(home);
    let mut layers =
        image.layers(supplied.as_deref().map(read_policy).transpose()?).into_iter().map(from_image_root);
    let base = Policy::new(layers.next().unwrap_or_else(|| Layer::new("", Default::default())), &anchors)?;

    let sandbox = Sandbox::new(layers.try_fold(base, |policy, layer| policy.narrow(layer))?);
    let sandbox = sandbox.show_at(image.folder(), WORKSPACE).holding(image.occupy()?);
    let sandbox = image.policy_files().iter().chain(&supplied).fold(sandbox, Sandbox::protect);
    let sandbox =
        image.repositories().keys().fold(sandbox, |sandbox, path| sandbox.repository(path.as_str()));
    narrowed(sandbox, narrowings, from_image_root)
}

pub(crate) fn with_environment(
    sandbox: Sandbox,
    image: &Image,
    secrets: &dyn Secrets,
) -> Result<Sandbox, Error> {
    let variables = image.environment(secrets)?;
    Ok(variables.iter().fold(sandbox, |sandbox, variable| {
        sandbox.secret_env(&variable.name, variable.value(), variable.credentials())
    }))
}

/// A workspace as one of its agents sees it. The host adds the [secrets](AgentView::secrets) that the agent asks for.
pub fn as_agent(view: &AgentView, narrowings: &[Layer]) -> Result<Sandbox, Error> {
    let sandbox = Sandbox::new(view.policy.clone()).start_in(&view.start);
    let sandbox = with_source(sandbox, view.apart.as_ref(), &view.tiers);
    let sandbox = view.protected.iter().fold(sandbox, Sandbox::protect);
    let sandbox = view.links.iter().fold(sandbox, |sandbox, (name, target)| sandbox.link(name, target));
    narrowed(sandbox, narrowings, |layer| view.tiers.following_data(layer, None, view.policy.home()))
}

/// Shows a source that lies apart in its usual place, and keeps the revisions of `tiers` for as long.
pub(crate) fn with_source(sandbox: Sandbox, apart: Option<&Apart>, tiers: &Tiers) -> Sandbox {
    apart
        .into_iter()
        .fold(sandbox.holding(tiers.clone()), |sandbox, apart| sandbox.graft(apart.source(), apart.names()))
}

fn narrowed(sandbox: Sandbox, layers: &[Layer], adapt: impl Fn(Layer) -> Layer) -> Result<Sandbox, Error> {
    let sandbox = layers.iter().cloned().map(adapt).try_fold(sandbox, Sandbox::narrow)?;
    Ok(layers.iter().filter_map(file_of).fold(sandbox, Sandbox::protect))
}

/// The file that a layer was [read](read_policy) from. One that a host made in code has none.
pub(crate) fn file_of(layer: &Layer) -> Option<Utf8PathBuf> {
    Some(absolute(Utf8Path::new(&layer.name))).filter(|file| file.is_file())
}

/// The file that is protected must be the one that was read, and a sandbox starts relative paths at its root.
fn absolute(file: &Utf8Path) -> Utf8PathBuf {
    camino::absolute_utf8(file).unwrap_or_else(|_| file.to_owned())
}

/// Makes rules on `/workspace` relative. The policy is held on the image's own path, where they would miss.
fn from_image_root(mut layer: Layer) -> Layer {
    let Some(fs) = &mut layer.document.fs else { return layer };
    let grants = [&mut fs.read, &mut fs.write].into_iter().filter_map(|grant| match grant {
        Some(Grant::Only(rules)) => Some(rules),
        _ => None,
    });
    let restrictions = [&mut fs.deny.any, &mut fs.deny.write, &mut fs.escalate.any, &mut fs.escalate.write];
    for rule in grants.chain(restrictions).flat_map(|rules| &mut rules.0) {
        let (mark, path) = rule.strip_prefix('!').map_or(("", rule.as_str()), |path| ("!", path));
        if let Some(rest) =
            path.strip_prefix(WORKSPACE).filter(|rest| rest.is_empty() || rest.starts_with('/'))
        {
            *rule = format!("{mark}./{}", rest.trim_start_matches('/'));
        }
    }
    layer
}
