//! The options that say what to confine a command to, and the sandbox that they describe.

use std::env;
use std::net::IpAddr;
use std::sync::Once;

use bailiwick_host::confine;
use bailiwick_host::image::Image;
use bailiwick_host::secrets::KeyFile;
use bailiwick_host::workspace::read_policy;
use bailiwick_policy::{Anchors, Layer};
use bailiwick_sandbox::{GapKind, Mechanism, Proxy, Sandbox, Support, Watch};
use camino::Utf8PathBuf;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::context::{Context, Failure, note};

#[derive(Debug, Clone, clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true).multiple(true))]
pub(crate) struct Options {
    /// The policy, as YAML or JSON. With --image, the base where the manifest has none, else a narrowing
    #[arg(long, value_name = "FILE", group = "source")]
    pub(crate) policy: Option<Utf8PathBuf>,
    /// Run in this image, seen at /workspace, with its environment and its policy
    #[arg(long, value_name = "DIR", group = "source")]
    pub(crate) image: Option<Utf8PathBuf>,
    /// Run in this agent's view of the workspace
    #[arg(long, value_name = "NAME", group = "source", conflicts_with_all = ["policy", "image"])]
    pub(crate) agent: Option<String>,
    /// A further policy, which can only take away; repeatable
    #[arg(long, value_name = "FILE")]
    narrow: Vec<Utf8PathBuf>,
    /// Where relative rules and the command start [default: the current folder]
    #[arg(long, value_name = "DIR", conflicts_with_all = ["image", "agent"])]
    pub(crate) root: Option<Utf8PathBuf>,
    /// Keep the command's home in this folder [default: a private one, thrown away]
    #[arg(long, value_name = "DIR")]
    home: Option<Utf8PathBuf>,
    /// Start even if this part of the policy cannot be enforced here; repeatable
    #[arg(long, value_name = "GAP", value_delimiter = ',', value_parser = named(GapKind::ALL, GapKind::name))]
    accept_gap: Vec<GapKind>,
    /// Behave as on a machine that lacks this mechanism; repeatable
    #[arg(long, value_name = "MECHANISM", value_delimiter = ',', value_parser = named(Mechanism::ALL, Mechanism::name))]
    without: Vec<Mechanism>,
    /// Which of the paths that a mount refuses are reported [default: reads, with ungranted ones shown only on failure]
    #[arg(long, value_name = "LEVEL", value_parser = named(Watch::ALL, Watch::name))]
    pub(super) watch: Option<Watch>,
    /// Use this address for a name instead of looking it up; the name still needs a grant; repeatable
    #[arg(long, value_name = "NAME=ADDRESS", value_parser = parse_resolution)]
    resolve: Vec<(String, IpAddr)>,
}

impl Options {
    pub(crate) fn sandbox(&self, context: &Context) -> Result<Sandbox, Failure> {
        self.equip(self.place(context)?, context)
    }

    /// Adds this process's environment, and all the options but those that choose the policy.
    pub(crate) fn equip(&self, sandbox: Sandbox, context: &Context) -> Result<Sandbox, Failure> {
        let mut sandbox =
            self.watch().into_iter().fold(sandbox.host_environment(env::vars_os()), Sandbox::watch);
        warn_of_lost_variables(&sandbox);
        if let Some(home) = self.home.as_ref().map(|home| context.path(home)) {
            std::fs::create_dir_all(&home)
                .map_err(|error| Failure::new(format!("cannot make {home}: {error}")))?;
            sandbox = sandbox.home(home);
        }
        if sandbox.policy().grants_network() {
            sandbox =
                Proxy::from_variables(|name| env::var(name).ok())?.into_iter().fold(sandbox, Sandbox::proxy);
        }
        let sandbox = KeyFile::find(context.home.as_deref(), &env::vars_os().collect()).conceal(sandbox)?;
        let sandbox =
            self.resolve.iter().fold(sandbox, |sandbox, (name, address)| sandbox.resolve(name, *address));
        let sandbox = self.accept_gap.iter().copied().fold(sandbox, Sandbox::accept);
        Ok(self.without.iter().copied().fold(sandbox, Sandbox::without))
    }

    /// Reads that were asked for by name are reported on any machine, at whatever cost.
    fn watch(&self) -> Option<Watch> {
        let is_served = || {
            let support = Support::probe();
            [Mechanism::Namespaces, Mechanism::Fuse]
                .iter()
                .all(|one| support.has(*one) && !self.without.contains(one))
        };
        self.watch.map(|watch| if watch == Watch::Reads && !is_served() { Watch::Everything } else { watch })
    }

    /// Reads the `--narrow` files. A command does so once, as one may be a pipe.
    pub(crate) fn narrowings(&self, context: &Context) -> Result<Vec<Layer>, Failure> {
        self.narrow.iter().map(|file| Ok(read_policy(&context.path(file))?)).collect()
    }

    /// Reads the `--policy` file, likewise.
    pub(crate) fn given_policy(&self, context: &Context) -> Result<Option<Layer>, Failure> {
        Ok(self.policy.as_ref().map(|file| read_policy(&context.path(file))).transpose()?)
    }

    fn place(&self, context: &Context) -> Result<Sandbox, Failure> {
        let narrowings = self.narrowings(context)?;
        let policy = self.policy.as_ref().map(|file| context.path(file));
        let secrets =
            || Ok::<_, Failure>(crate::workspace::open(context)?.secrets(&env::vars_os().collect())?);
        Ok(match (&self.image, &self.agent, policy) {
            (Some(folder), _, policy) => {
                let image = Image::open(context.path(folder))?;
                if policy.is_none() && !image.has_policy() {
                    note(
                        "note: the image's manifest has no policy, so no program is granted; give one with --policy",
                    );
                }
                secrets()?.in_image(&image, policy.as_deref(), &narrowings, context.home.as_deref())?
            }
            (None, Some(name), _) => {
                let (view, secrets) = (crate::workspace::open(context)?.agent_view(name)?, secrets()?);
                let sandbox = secrets.pass_in(confine::as_agent(&view, &narrowings)?, &view.secrets)?;
                let fault = |name: &String| secrets.require_under(sandbox.policy(), name).err();
                for missing in view.secrets.iter().filter_map(fault) {
                    note(format_args!("warning: {missing}"));
                }
                sandbox
            }
            (None, None, Some(policy)) => {
                let root =
                    self.root.as_ref().map_or_else(|| context.directory.clone(), |root| context.path(root));
                let real = root
                    .canonicalize_utf8()
                    .map_err(|error| Failure::new(format!("cannot use {root} as the root: {error}")))?;
                let anchors = Anchors::new(real).with_optional_home(context.home.as_ref());
                let sandbox = confine::in_place(&policy, &narrowings, &anchors)?;
                for (file, finding) in sandbox.policy().on_disk().linked_grants() {
                    note(format_args!("warning: {file}: {finding}"));
                }
                sandbox
            }
            (None, None, None) => return Err(Failure::usage("give --policy, --image or --agent")),
        })
    }
}

/// Once, though each step of a run has a sandbox of its own.
fn warn_of_lost_variables(sandbox: &Sandbox) {
    static TOLD: Once = Once::new();
    let mut lost = sandbox.variables_not_on_offer().filter(|name| !name.starts_with("BAILIWICK_"));
    let Some(first) = lost.next() else { return };
    let others = Some(lost.count()).filter(|count| *count > 0).map(|count| format!(" and {count} more"));
    TOLD.call_once(|| {
        note(format_args!(
            "warning: the workspace's files ask for the variable `{first}`{}; they get only what BAILIWICK_ALLOW_ENV lists",
            others.unwrap_or_default()
        ));
    });
}

/// Parses one of `all` by its name, and lists the names in the help.
fn named<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().map(|&value| name(value)))
        .try_map(move |text| all.iter().copied().find(|&value| name(value) == text).ok_or("unknown name"))
}

fn parse_resolution(text: &str) -> Result<(String, IpAddr), &'static str> {
    let parsed =
        text.split_once('=').and_then(|(name, address)| Some((name.to_owned(), address.parse().ok()?)));
    parsed.ok_or("write it as in api.example.com=192.0.2.1")
}
