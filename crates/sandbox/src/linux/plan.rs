//! What one start will enforce, with which mechanisms, and what is left over as gaps.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::layout::{Content, Layout, PRIVATE_HOME, Survey};
use super::limits::Limits;
use super::setup::landlock;
use super::{kept, sys};
use crate::environment::Variables;
use crate::{Command, Error, Gap, GapKind, Mechanism, Sandbox, Watch};

/// The mechanisms that a start may use.
#[derive(Clone, Copy, Debug)]
pub(super) struct Means {
    pub(super) namespaces: bool,
    pub(super) fuse: bool,
    pub(super) cgroups: bool,
    /// The version of Landlock; 0 for none.
    pub(super) landlock: u64,
}

impl Means {
    pub(super) fn assumed(sandbox: &Sandbox) -> Self {
        let landlock = sys::landlock_version().unwrap_or(0);
        let mut means = Self { namespaces: true, fuse: super::open_fuse().is_ok(), cgroups: true, landlock };
        for &mechanism in &sandbox.unused {
            means.lose(mechanism);
        }
        means
    }

    /// Gives false if the mechanism was lost already.
    pub(super) fn lose(&mut self, mechanism: Mechanism) -> bool {
        use std::mem::take;
        match mechanism {
            Mechanism::Namespaces => take(&mut self.fuse) | take(&mut self.namespaces),
            Mechanism::Fuse => take(&mut self.fuse),
            Mechanism::Landlock => take(&mut self.landlock) != 0,
            Mechanism::Cgroups => take(&mut self.cgroups),
        }
    }
}

/// How the command meets the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Network {
    /// A network of its own, and the gateway.
    Gateway,
    /// No namespaces and no grant: it cannot make a socket.
    Closed,
    /// No namespaces, and the `hosts` gap accepted: the host's network.
    Open,
}

/// The part of a plan that takes no look at the granted files, so that the init can begin on it at once.
#[derive(Debug)]
pub(super) struct Ground {
    pub(super) means: Means,
    pub(super) limits: Limits,
    pub(super) network: Network,
    /// What the host asks for.
    pub(super) watch: Watch,
    /// Without namespaces, the host folder that holds the private home and temporary files.
    pub(super) scratch: Option<PathBuf>,
    gaps: Vec<Gap>,
}

impl Ground {
    pub(super) fn new(sandbox: &Sandbox, means: Means) -> Result<Self, Error> {
        let network = match (means.namespaces, sandbox.policy.grants_network()) {
            (true, _) => Network::Gateway,
            (false, false) => Network::Closed,
            (false, true) => Network::Open,
        };
        let name = unique_name()?;
        let scratch = (!means.namespaces).then(|| scratch_parent(sandbox).join(&name));
        let mut gaps = gaps_without_namespaces(means, network);
        let limits = Limits::new(sandbox.policy.limits(), means, &name, &mut gaps);
        let watch = if sandbox.referee.is_heard() { sandbox.watch } else { Watch::Nothing };
        Ok(Self { means, limits, network, watch, scratch, gaps })
    }

    /// Whether the keeper makes anything outside the namespaces.
    pub(super) fn needs_cleanup(&self) -> bool {
        self.scratch.is_some() || self.limits.uses_cgroups()
    }
}

#[derive(Debug)]
pub(super) struct Plan {
    /// The host's settings, with the policy's roots made real.
    pub(super) sandbox: Sandbox,
    pub(super) means: Means,
    pub(super) layout: Layout,
    pub(super) limits: Limits,
    pub(super) network: Network,
    /// At [`Watch::Reads`], the host serves the skeleton.
    pub(super) watch: Watch,
    pub(super) variables: Variables,
    /// The folder to start in, as seen inside.
    pub(super) start: PathBuf,
    /// The home, as seen inside.
    pub(super) home: PathBuf,
    pub(super) gaps: Vec<Gap>,
}

impl Plan {
    pub(super) fn new(
        sandbox: &Sandbox,
        command: &Command,
        terminal: Option<PathBuf>,
        ground: Ground,
        survey: &Survey,
    ) -> Result<Self, Error> {
        let Ground { means, limits, network, mut watch, scratch, mut gaps } = ground;
        let real = |what: &str, path: &Path| {
            path.canonicalize().map_err(Error::during(format!("use {} as {what}", path.display())))
        };
        let mut sandbox = sandbox.clone();
        sandbox.start = real(
            "the folder to start in",
            &sandbox.absolute(command.folder.as_ref().unwrap_or(&sandbox.start)),
        )?;
        sandbox.home = sandbox.home.map(|home| real("the home", &home)).transpose()?;
        if let Some((folder, inside)) = sandbox.shown.take().filter(|_| means.namespaces) {
            if !inside.is_absolute() || inside.parent().is_none() {
                return Err(Error::Invalid(format!("cannot show a folder at {}", inside.display())));
            }
            sandbox.shown = Some((real("a folder to show", &folder)?, inside));
        }
        sandbox.policy = sandbox.policy.on_disk().policy().clone();
        kept::check(&sandbox)?;

        let mut layout = Layout::new(&sandbox, means, network, scratch.as_deref(), survey, &mut gaps)?;

        if watch >= Watch::Reads && means.namespaces {
            layout.mark_withheld(&sandbox);
        }
        if watch == Watch::Reads && !means.fuse {
            watch = if layout.withholds_by_rule(&sandbox) { Watch::Everything } else { Watch::Writes };
        }
        if let Some(terminal) = terminal.filter(|_| means.namespaces) {
            layout.add_console(terminal);
        }

        let start = layout.inside(&sandbox.start);
        let home = match (&scratch, &sandbox.home, layout.granted_home(&sandbox.policy)) {
            (_, None, Some(granted)) => granted,
            (None, ..) => PRIVATE_HOME.into(),
            (Some(_), Some(kept), _) => kept.clone(),
            (Some(scratch), None, None) => scratch.join("home"),
        };
        let mut variables = Variables::of(&sandbox, command);
        variables.set_default("HOME", &home);
        variables.set_default("PWD", &start);
        if let Some(scratch) = &scratch {
            variables.set_default("TMPDIR", scratch.join("tmp"));
        } else if !layout.is_writable(Path::new("/tmp"))
            || matches!(layout.at("/tmp"), Some(Content::View(_)))
        {
            variables.set_default("TMPDIR", "/dev/shm");
        }
        // Git stops at a settings file that it can see and not open.
        let settings = Path::new("/etc/gitconfig");
        if scratch.is_some()
            || (layout.on_host(settings).is_some() && !sandbox.policy.read(settings).is_allowed())
        {
            variables.set_default("GIT_CONFIG_NOSYSTEM", "1");
        }
        check_text(command, &variables)?;
        Ok(Self { sandbox, means, layout, limits, network, watch, variables, start, home, gaps })
    }
}

fn gaps_without_namespaces(means: Means, network: Network) -> Vec<Gap> {
    let either = format!("{}; or {}", Mechanism::Landlock.fix(), Mechanism::Namespaces.fix());
    let mut gaps = Vec::new();
    if network == Network::Open {
        let detail = "the policy grants some hosts, and the whole network would be open";
        gaps.push(Gap::new(GapKind::Hosts, detail, Mechanism::Namespaces.fix()));
    }
    if !means.namespaces && means.landlock < landlock::HOLDS_TRUNCATION {
        let harm = if means.landlock == 0 { "read and written" } else { "emptied" };
        gaps.push(Gap::new(GapKind::Paths, format!("files outside the grants could be {harm}"), &either));
    }
    if !means.namespaces && means.landlock < landlock::HOLDS_SIGNALS {
        gaps.push(Gap::new(GapKind::Signals, "the command could signal this user's other processes", either));
    }
    gaps
}

/// A name for what the keeper makes outside the namespaces.
fn unique_name() -> Result<String, Error> {
    let mut bytes = [0; 8];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .map_err(Error::during("make a random name"))?;
    Ok(format!("bailiwick-{:016x}", u64::from_ne_bytes(bytes)))
}

fn scratch_parent(sandbox: &Sandbox) -> PathBuf {
    let named = sandbox.host_variables.0.get(std::ffi::OsStr::new("TMPDIR")).map(Path::new);
    let mut candidates = named.filter(|folder| folder.is_absolute()).into_iter().chain([Path::new("/tmp")]);
    candidates.find_map(|folder| folder.canonicalize().ok()).unwrap_or_else(|| "/tmp".into())
}

/// The kernel would cut text short at a NUL, and read a name only up to its first `=`.
fn check_text(command: &Command, variables: &Variables) -> Result<(), Error> {
    if [&command.program].into_iter().chain(&command.arguments).any(|word| word.as_bytes().contains(&0)) {
        return Err(Error::Invalid("an argument of the command holds a NUL byte".to_owned()));
    }
    for (name, value) in &variables.0 {
        if name.as_bytes().iter().any(|byte| b"\0=".contains(byte)) || value.as_bytes().contains(&0) {
            let name = name.display();
            return Err(Error::Invalid(format!(
                "the variable {name} holds a NUL byte, or has `=` in its name"
            )));
        }
    }
    Ok(())
}
