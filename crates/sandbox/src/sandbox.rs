//! A policy and the surroundings that it is held in.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::net::{IpAddr, TcpStream};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use bailiwick_policy::files::real_path;
use bailiwick_policy::{
    Access, Approvals, Coverage, Document, FsBlock, Layer, LoadError, Policy, Refusal, Request, escape_path,
};

use crate::environment::Variables;
use crate::referee::Referee;
use crate::upstream::{self, system_resolver};
use crate::{Child, Command, Error, Gap, GapKind, Mechanism, Proxy, Resolver, Watch, platform};

/// A host folder, and those of its paths that are seen within the root.
#[derive(Clone)]
pub(crate) struct Graft {
    pub(crate) source: PathBuf,
    pub(crate) names: Vec<PathBuf>,
}

/// A policy, and the surroundings that commands are confined in. Each [`spawn`](Self::spawn) makes a sandbox of
/// its own from them.
///
/// Paths are the host's. A relative one starts at the policy's root.
#[derive(Clone)]
#[must_use]
pub struct Sandbox {
    pub(crate) policy: Policy,
    pub(crate) host_variables: Variables,
    /// Which of them `env.allow` can pass in.
    pub(crate) is_on_offer: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    pub(crate) variables: Variables,
    /// For each of `variables`, the names of the secrets that it holds.
    pub(crate) secrets: BTreeMap<OsString, Vec<String>>,
    pub(crate) start: PathBuf,
    /// A host folder, and where it is seen inside.
    pub(crate) shown: Option<(PathBuf, PathBuf)>,
    pub(crate) graft: Option<Graft>,
    pub(crate) exposed: Vec<PathBuf>,
    pub(crate) protected: Vec<PathBuf>,
    pub(crate) concealed: Vec<PathBuf>,
    pub(crate) repositories: Vec<PathBuf>,
    pub(crate) links: Vec<(PathBuf, PathBuf)>,
    pub(crate) home: Option<PathBuf>,
    pub(crate) open_files: Option<u64>,
    pub(crate) referee: Referee,
    pub(crate) watch: Watch,
    pub(crate) resolver: Arc<dyn Resolver>,
    pub(crate) addresses: Vec<(String, IpAddr)>,
    pub(crate) proxy: Option<Proxy>,
    pub(crate) accepted: BTreeSet<GapKind>,
    pub(crate) unused: BTreeSet<Mechanism>,
    guards: Vec<Arc<dyn Send + Sync>>,
}

impl Sandbox {
    /// A sandbox with no approver, none of the host's variables, and no gap accepted.
    pub fn new(policy: Policy) -> Self {
        Self {
            start: PathBuf::from(policy.root()),
            policy,
            host_variables: Variables::default(),
            is_on_offer: Arc::new(|_| true),
            variables: Variables::default(),
            secrets: BTreeMap::new(),
            shown: None,
            graft: None,
            exposed: Vec::new(),
            protected: Vec::new(),
            concealed: Vec::new(),
            repositories: Vec::new(),
            links: Vec::new(),
            home: None,
            open_files: None,
            referee: Referee { approvals: Approvals::none(), listener: None },
            watch: Watch::default(),
            resolver: Arc::new(system_resolver),
            addresses: Vec::new(),
            proxy: None,
            accepted: BTreeSet::new(),
            unused: BTreeSet::new(),
            guards: Vec::new(),
        }
    }

    /// The policy that it holds.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The same surroundings under a narrower policy.
    pub fn narrow(self, layer: Layer) -> Result<Self, LoadError> {
        Ok(Self { policy: self.policy.narrow(layer)?, ..self })
    }

    /// Offers the host's variables, usually `std::env::vars_os()`. Only a small floor (`PATH`, language, time
    /// zone, terminal, user's name) and those in `env.allow` pass. The folders on this `PATH` become readable.
    pub fn host_environment(
        self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self { host_variables: Variables(variables), ..self }
    }

    /// Lets `env.allow` pass in only those of the host's variables that `is_on_offer` picks: for a policy that
    /// someone else wrote. The floor still passes.
    pub fn offering(self, is_on_offer: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { is_on_offer: Arc::new(is_on_offer), ..self }
    }

    /// Sets a variable, whatever `env.allow` says.
    pub fn env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.secret_env(name, value, &[])
    }

    /// Sets a variable that holds the secrets named `secrets`. It needs no grant, but is left unset under a
    /// narrowing whose `env.allow` leaves one of those names out, even one that is added later.
    pub fn secret_env(
        mut self,
        name: impl Into<OsString>,
        value: impl Into<OsString>,
        secrets: &[String],
    ) -> Self {
        let name = name.into();
        self.secrets.insert(name.clone(), secrets.to_vec());
        self.variables.0.insert(name, value.into());
        self
    }

    /// Starts commands in this folder instead of the policy's root.
    pub fn start_in(self, folder: impl AsRef<Path>) -> Self {
        Self { start: self.absolute(folder), ..self }
    }

    /// Shows one host folder at another absolute path, such as `/workspace`. The policy still speaks of the
    /// host's path. Without namespaces the folder stays where it is.
    pub fn show_at(self, folder: impl AsRef<Path>, inside: impl Into<PathBuf>) -> Self {
        Self { shown: Some((self.absolute(folder), inside.into())), ..self }
    }

    /// Shows the relative paths `names` of the real folder `source` within the root, read-only, as the policy allows
    /// them there. Nothing new can be made directly in the folders that hold them.
    pub fn graft(self, source: impl AsRef<Path>, names: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let names = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
        Self { graft: Some(Graft { source: self.absolute(source), names }), ..self }
    }

    /// The path by which the policy knows a host path: its own, unless it is part of a [graft](Self::graft).
    pub fn as_seen(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.absolute(path);
        self.graft
            .as_ref()
            .and_then(|graft| rebase(&path, &graft.source, self.policy.root().as_ref()))
            .unwrap_or(path)
    }

    /// Makes a file or folder readable whatever the path rules say: for a tool's own code.
    pub fn expose(mut self, path: impl AsRef<Path>) -> Self {
        self.exposed.push(self.absolute(path));
        self
    }

    /// Keeps a file or folder that the policy came from unwritable, unless a grant names it exactly.
    pub fn protect(mut self, path: impl AsRef<Path>) -> Self {
        self.protected.push(self.absolute(path));
        self
    }

    /// Hides a folder and all that is ever put in it, whatever the policy grants. Where a grant reaches it, it is made if
    /// it is missing, and denied by a layer named `layer`. It may not be in a kept [home](Self::home).
    ///
    /// A mount covers it, so unlike a deny rule it takes no view. The host must not replace it.
    pub fn conceal(mut self, folder: impl AsRef<Path>, layer: &str) -> Result<Self, LoadError> {
        let folder = self.absolute(folder);
        let real = folder.to_str().map(|folder| real_path(folder.into()).into());
        let folder = self.concealed.push_mut(real.unwrap_or(folder));
        if self.policy.on_disk().policy().beneath(Access::Read, folder) == Coverage::Denied {
            return Ok(self);
        }
        // If this fails, the rule is held as any other is.
        let _ = std::fs::create_dir_all(&folder);
        let mut fs = FsBlock::default();
        fs.deny.any.0.push(escape_path(&folder.to_string_lossy()));
        self.narrow(Layer::new(layer, Document { fs: Some(fs), ..Document::default() }))
    }

    /// Protects the hooks and settings of the repository in this work tree. That is already so for one at the
    /// root or among the 512 names nearest the top of a write grant, and for their submodules.
    pub fn repository(mut self, work_tree: impl AsRef<Path>) -> Self {
        self.repositories.push(self.absolute(work_tree));
        self
    }

    /// Makes `name` a link to `target`, inside only. It grants nothing. Without FUSE, nothing new can then be made
    /// directly in its folder.
    pub fn link(mut self, name: impl AsRef<Path>, target: impl AsRef<Path>) -> Self {
        self.links.push((self.absolute(name), self.absolute(target)));
        self
    }

    /// Keeps the home in this existing folder, instead of a private one that is thrown away. It may not hold the
    /// policy's root or a protected file.
    pub fn home(self, folder: impl AsRef<Path>) -> Self {
        Self { home: Some(self.absolute(folder)), ..self }
    }

    /// Gives commands this soft limit on open files instead of the host's. Each file that is open in a view
    /// takes a descriptor of the host, which may therefore want to raise its own limit and not theirs.
    pub fn open_files(self, limit: u64) -> Self {
        Self { open_files: Some(limit), ..self }
    }

    /// Who is asked when a rule escalates. With none, an escalation is refused.
    pub fn approvals(mut self, approvals: Approvals) -> Self {
        self.referee.approvals = approvals;
        self
    }

    /// See [`Approvals::presuming`].
    pub fn presuming(mut self, is_covered: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        self.referee.approvals = self.referee.approvals.presuming(is_covered);
        self
    }

    /// Calls `listener` with each refusal, before the command learns of it. It runs on the sandbox's threads,
    /// so it should be quick and must not wait for the sandbox.
    pub fn on_refusal(mut self, listener: impl Fn(&Refusal) + Send + Sync + 'static) -> Self {
        self.referee.listener = Some(Arc::new(listener));
        self
    }

    /// Which of the paths that the kernel refuses alone the listener hears of. With no listener, none is watched.
    pub fn watch(self, watch: Watch) -> Self {
        Self { watch, ..self }
    }

    /// The level that has been [chosen](Self::watch).
    pub fn watching(&self) -> Watch {
        self.watch
    }

    /// Looks granted names up with this instead of the system's resolver.
    pub fn resolver(self, resolver: impl Resolver) -> Self {
        Self { resolver: Arc::new(resolver), ..self }
    }

    /// Uses this address for a name instead of looking it up. The name still needs a grant. Addresses that are given
    /// for one name are tried in that order.
    pub fn resolve(mut self, name: &str, address: IpAddr) -> Self {
        self.addresses.push((name.trim_end_matches('.').to_lowercase(), address));
        self
    }

    /// Sends granted connections through the host's upstream proxy.
    pub fn proxy(self, proxy: Proxy) -> Self {
        Self { proxy: Some(proxy), ..self }
    }

    /// Starts even if this part of the policy cannot be enforced. Where it can be, it still is.
    pub fn accept(mut self, gap: GapKind) -> Self {
        self.accepted.insert(gap);
        self
    }

    /// Behaves as on a machine that lacks a mechanism, gaps included.
    pub fn without(mut self, mechanism: Mechanism) -> Self {
        self.unused.insert(mechanism);
        self
    }

    /// Keeps a guard, such as a lock, for as long as this value, a clone of it or one of their commands lasts.
    pub fn holding(mut self, guard: impl Send + Sync + 'static) -> Self {
        self.guards.push(Arc::new(guard));
        self
    }

    /// What the policy asks that would go unenforced here, accepted or not.
    pub fn gaps(&self) -> Result<Vec<Gap>, Error> {
        platform::gaps(self)
    }

    /// Where a host path is seen inside. It is the same path, unless [`show_at`](Self::show_at) moves it.
    pub fn inside(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.absolute(path);
        let moved = self.shown.as_ref().and_then(|(folder, inside)| rebase(&path, folder, inside));
        moved.filter(|_| platform::has_namespaces(self)).unwrap_or(path)
    }

    /// The path that the policy knows a command's path by: from where commands start, through the
    /// [links](Self::link), and out of the folder that is [shown elsewhere](Self::show_at). Links on disk are not
    /// followed.
    pub fn outside(&self, path: impl AsRef<Path>) -> PathBuf {
        let shown = self.shown.as_ref().filter(|_| platform::has_namespaces(self));
        let links = self.links.iter().map(|(name, target)| (name, target));
        let jumps: Vec<_> = links.chain(shown.map(|(folder, inside)| (inside, folder))).collect();
        path.as_ref().components().fold(self.start.clone(), |mut reached, component| {
            if component == Component::ParentDir {
                reached.pop();
            } else {
                reached.push(component);
            }
            let jump = jumps.iter().find(|(from, _)| **from == reached);
            jump.map_or_else(|| reached.components().collect(), |(_, to)| (*to).clone())
        })
    }

    /// Tells the listener of a refusal that the kernel made alone, or that the host made on the policy's behalf.
    pub fn report(&self, refusal: &Refusal) {
        self.referee.report(refusal);
    }

    /// Starts a command, and returns once its program is running.
    pub fn spawn(&self, command: Command) -> Result<Child, Error> {
        platform::spawn(self, command)
    }

    /// Connects from the host on the policy's behalf, just as the gateway does for a command: with the approver,
    /// the listener, the resolver and the proxy. A refusal is a `PermissionDenied` error that holds the [`Refusal`].
    pub fn connect(&self, host: &str, port: u16) -> io::Result<TcpStream> {
        upstream::dial(self, &host.trim_matches(['[', ']']).to_lowercase(), port)
    }

    pub(crate) fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        Path::new(self.policy.root()).join(path).components().collect()
    }

    /// Fails with those of `gaps` that the host has not accepted.
    pub(crate) fn require_accepted(&self, gaps: &[Gap]) -> Result<(), Error> {
        let open: Vec<_> = gaps.iter().filter(|gap| !self.accepted.contains(&gap.kind)).cloned().collect();
        if open.is_empty() { Ok(()) } else { Err(Error::Gaps(open)) }
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sandbox = formatter.debug_struct("Sandbox");
        sandbox.field("policy", &self.policy).field("accepted", &self.accepted).finish_non_exhaustive()
    }
}

/// Where `path` would be if the folder `from` were at `to`; `None` if it is not in `from`.
pub(crate) fn rebase(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    path.strip_prefix(from).ok().map(|rest| to.components().chain(rest.components()).collect())
}
