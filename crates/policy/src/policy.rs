//! The compiled policy: a base layer and its narrowings, of which the strictest decides.

use std::borrow::Cow;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use camino::Utf8Path;

use crate::hosts::Endpoint;
use crate::layer::{Compiled, Role};
use crate::lists::Outcome;
use crate::request::MAX_REQUEST;
use crate::shell::Judge;
use crate::verdict::Subject;
use crate::{Access, Anchors, Decision, Layer, Limits, LoadError, Request, Verdict};

/// A compiled policy. It is immutable, `Send + Sync`, and cheap to clone and to narrow.
///
/// Its verdicts are pure: `.`, `..` and `//` are normalised, but links are not followed. For that, see
/// [`Policy::on_disk`].
#[derive(Clone)]
pub struct Policy {
    pub(crate) base: Arc<Compiled>,
    pub(crate) narrowings: Arc<[Arc<Compiled>]>,
}

impl Policy {
    /// Compiles a base layer, in which a grant that is not mentioned grants nothing.
    pub fn new(layer: Layer, anchors: &Anchors) -> Result<Self, LoadError> {
        Ok(Self { base: Arc::new(Compiled::new(layer, anchors, Role::Base)?), narrowings: Arc::default() })
    }

    /// Adds a layer that can only restrict. A grant that it does not mention is no opinion.
    pub fn narrow(&self, layer: Layer) -> Result<Self, LoadError> {
        self.narrow_at(layer, &self.base.anchors)
    }

    /// Like [`narrow`](Self::narrow), for a layer whose relative rules start somewhere else.
    pub fn narrow_at(&self, layer: Layer, anchors: &Anchors) -> Result<Self, LoadError> {
        let added = Arc::new(Compiled::new(layer, anchors, Role::Narrowing)?);
        Ok(Self {
            base: self.base.clone(),
            narrowings: self.narrowings.iter().cloned().chain([added]).collect(),
        })
    }

    /// The same layers at another root. A layer with a root of its own keeps it.
    pub fn with_anchors(&self, anchors: &Anchors) -> Result<Self, LoadError> {
        let moved = |layer: &Arc<Compiled>| {
            let root = if layer.anchors.root == self.base.anchors.root {
                &anchors.root
            } else {
                &layer.anchors.root
            };
            let anchors = Anchors { root: root.clone(), home: anchors.home.clone() };
            Compiled::new(layer.source.clone(), &anchors, layer.role).map(Arc::new)
        };
        Ok(Self {
            base: moved(&self.base)?,
            narrowings: self.narrowings.iter().map(moved).collect::<Result<_, _>>()?,
        })
    }

    /// Where relative rules and requests start.
    #[inline]
    pub fn root(&self) -> &Utf8Path {
        &self.base.anchors.root
    }

    /// What `~` stands for.
    pub fn home(&self) -> Option<&Utf8Path> {
        self.base.anchors.home.as_deref()
    }

    /// The base layer, then each narrowing.
    pub fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.compiled().map(|layer| &layer.source)
    }

    /// Judges any request, from the root.
    pub fn decide<'a>(&'a self, request: &'a Request) -> Verdict<'a> {
        self.decide_in(self.root(), request)
    }

    /// Judges any request, with its relative paths starting at `cwd`.
    pub fn decide_in<'a>(
        &'a self,
        cwd: &'a (impl AsRef<Path> + ?Sized),
        request: &'a Request,
    ) -> Verdict<'a> {
        let cwd = bytes(cwd);
        match request {
            Request::Read(path) => self.path_from(Access::Read, cwd, Cow::Borrowed(bytes(path))),
            Request::Write(path) => self.path_from(Access::Write, cwd, Cow::Borrowed(bytes(path))),
            Request::Connect(endpoint) => self.connect(endpoint),
            Request::Shell(line) => Judge::new(self, None).line(cwd, line),
            Request::Argv(words) => Judge::new(self, None).argv(cwd, words),
            Request::Tool(name) => self.tool(name),
        }
    }

    /// May this path be read? Allocates nothing.
    pub fn read<'a>(&'a self, path: &'a (impl AsRef<Path> + ?Sized)) -> Verdict<'a> {
        self.path(Access::Read, path)
    }

    /// May this path be written? Allocates nothing.
    pub fn write<'a>(&'a self, path: &'a (impl AsRef<Path> + ?Sized)) -> Verdict<'a> {
        self.path(Access::Write, path)
    }

    /// May this path be read, or written? It starts at the root, at `/`, or with `~/` at home.
    pub fn path<'a>(&'a self, access: Access, path: &'a (impl AsRef<Path> + ?Sized)) -> Verdict<'a> {
        self.path_from_root(access, bytes(path))
    }

    /// May `HOST:PORT` be reached?
    pub fn connect<'a>(&'a self, endpoint: &'a str) -> Verdict<'a> {
        self.connect_to(endpoint.into())
    }

    pub(crate) fn connect_to<'a>(&'a self, endpoint: Cow<'a, str>) -> Verdict<'a> {
        let (parsed, subject) = (Endpoint::parse(&endpoint), Subject::Host(endpoint));
        match parsed {
            Some(parsed) => self.verdict(subject, |layer| layer.hosts.judge(&parsed)),
            None => self.malformed("it is not a host and a port").about(subject),
        }
    }

    /// May this line of bash run? Every command and redirect in it is judged, and the strictest decides.
    pub fn shell(&self, line: &str) -> Verdict<'_> {
        Judge::new(self, None).line(bytes(self.root()), line)
    }

    /// May this program run with these arguments? What a wrapper or a shell's `-c` would run is judged too.
    pub fn argv(&self, words: &[impl AsRef<str>]) -> Verdict<'_> {
        Judge::new(self, None).argv(bytes(self.root()), words)
    }

    /// May the tool with this dotted name be called?
    pub fn tool<'a>(&'a self, name: &'a str) -> Verdict<'a> {
        if name.is_empty() || name.len() > MAX_REQUEST {
            return self.malformed("the tool's name is empty or over 256 KiB");
        }
        self.verdict(Subject::Tool(name), |layer| layer.tools.judge(name))
    }

    /// Whether the host's variable of this name passes in.
    pub fn passes_env(&self, name: &str) -> bool {
        self.compiled().all(|layer| layer.env.judge(name).decision == Decision::Allow)
    }

    /// The first narrowing that keeps the variable of this name out, whatever the base grants.
    pub fn env_withheld_by(&self, name: &str) -> Option<&Layer> {
        let mut narrowings = self.compiled().skip(1);
        narrowings.find(|layer| layer.env.judge(name).decision != Decision::Allow).map(|layer| &layer.source)
    }

    /// The lowest of the layers' limits.
    pub fn limits(&self) -> Limits {
        self.layers().filter_map(|layer| layer.document.limits).fold(Limits::default(), Limits::lowest)
    }

    pub(crate) fn compiled(&self) -> impl Iterator<Item = &Compiled> {
        std::iter::once(&self.base).chain(self.narrowings.iter()).map(|layer| &**layer)
    }

    /// The first layer with the strictest outcome. A deny rule comes before a missing grant, as adding that would not help.
    #[inline]
    pub(crate) fn strictest(&self, mut judge: impl FnMut(&Compiled) -> Outcome) -> (&Compiled, Outcome) {
        let mut strictest = (&*self.base, judge(&self.base));
        for layer in self.narrowings.iter() {
            if strictest.1.is_denied_by_rule() {
                break;
            }
            let outcome = judge(layer);
            if outcome.decision > strictest.1.decision || outcome.is_denied_by_rule() {
                strictest = (layer, outcome);
            }
        }
        strictest
    }

    #[inline]
    pub(crate) fn verdict<'a>(
        &'a self,
        subject: Subject<'a>,
        judge: impl FnMut(&Compiled) -> Outcome,
    ) -> Verdict<'a> {
        let (layer, outcome) = self.strictest(judge);
        Verdict::new(layer, outcome, subject)
    }

    pub(crate) fn malformed(&self, cause: &'static str) -> Verdict<'_> {
        Verdict::unruled(&self.base, Decision::Deny, cause)
    }

    /// Inlined, so that a caller who only wants the decision on a usual path builds no more than that.
    #[inline]
    fn path_from_root<'a>(&'a self, access: Access, path: &'a [u8]) -> Verdict<'a> {
        let (layer, base) = (&*self.base, bytes(self.root()));
        if self.narrowings.is_empty()
            && !path.starts_with(b"~")
            && let Some(decision) = layer.paths.decide_at_once(access, base, path)
        {
            return Verdict::on_path(self, decision, Subject::Path { access, base, path: path.into() });
        }
        self.path_from(access, base, path.into())
    }

    pub(crate) fn path_from<'a>(&'a self, access: Access, cwd: &'a [u8], path: Cow<'a, [u8]>) -> Verdict<'a> {
        let (base, path) = match self.place(cwd, path) {
            Ok(placed) => placed,
            Err(cause) => return self.malformed(cause),
        };
        let mut strictest = Decision::Allow;
        for layer in self.compiled() {
            let in_full = || layer.paths.judge(access, base, &path).map(|outcome| outcome.decision);
            let Some(decision) = layer.paths.decide_at_once(access, base, &path).or_else(in_full) else {
                return self.malformed("the path holds a NUL");
            };
            strictest = strictest.max(decision);
            if strictest == Decision::Deny {
                break;
            }
        }
        Verdict::on_path(self, strictest, Subject::Path { access, base, path })
    }

    /// The absolute folder that a requested path starts at, and the path from there.
    #[inline(always)]
    pub(crate) fn place<'a>(
        &'a self,
        cwd: &'a [u8],
        path: Cow<'a, [u8]>,
    ) -> Result<(&'a [u8], Cow<'a, [u8]>), &'static str> {
        if path.is_empty() || path.len() + cwd.len() > MAX_REQUEST {
            return Err("the path is empty or over 256 KiB");
        }
        // A caller that expands `~` must not reach home under a grant of the root.
        if let [b'~'] | [b'~', b'/', ..] = &*path {
            let home = self.home().ok_or("the path starts with `~`, and the policy has no home folder")?;
            return Ok((bytes(home), [b".", path.get(1..).unwrap_or_default()].concat().into()));
        }
        if cwd.starts_with(b"/") || path.starts_with(b"/") {
            return Ok((cwd, path));
        }
        Ok((bytes(self.root()), [b"./", cwd, b"/", &path].concat().into()))
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layers: Vec<_> = self.layers().collect();
        formatter.debug_struct("Policy").field("root", &self.root()).field("layers", &layers).finish()
    }
}

#[inline]
pub(crate) fn bytes(path: &(impl AsRef<Path> + ?Sized)) -> &[u8] {
    path.as_ref().as_os_str().as_encoded_bytes()
}
