//! What every sandbox has, whatever its policy: private places, the system's programs, and a tool's own code.

use std::fs;
use std::path::{Path, PathBuf};

use bailiwick_policy::{
    Access, Anchors, Coverage, Decision, Document, FsBlock, Grant, Layer, LoadError, Policy, Rules,
};

use super::{Bind, Content, Planner, Trail};
use crate::platform::gateway::RESOLVER;
use crate::platform::plan::Network;
use crate::{Error, GapKind};

const PROGRAMS: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/sys/devices/system/cpu",
];

/// The names in `/etc` that programs need. None holds a secret. A `*` ends a name that carries a version.
const SETTINGS: &[&str] = &[
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "fonts",
    "group",
    "java*",
    "ld-musl-*",
    "ld.so.cache",
    "locale.alias",
    "localtime",
    "mime.types",
    "os-release",
    "passwd",
    "protocols",
    "python3*",
    "services",
    "terminfo",
    "timezone",
];

/// Trust roots and settings, which lie beside private keys.
const TRUST: &[&str] = &[
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/openssl.cnf",
];

/// What name lookups read, where the network is the host's.
const LOOKUPS: &[&str] =
    &["/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/host.conf", "/etc/gai.conf"];

const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

const DEVICE_LINKS: &[(&str, &str)] = &[
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// Where this machine keeps the programs and settings that every sandbox has.
#[derive(Debug)]
pub(in crate::platform) struct Survey(Vec<Trail>);

impl Survey {
    pub(in crate::platform) fn take() -> Self {
        Self(existing(PROGRAMS).chain(existing(TRUST)).chain(settings()).collect())
    }
}

impl Planner<'_> {
    /// Without namespaces, `scratch` stands in for the private file systems.
    pub(super) fn add_private_places(&mut self, scratch: Option<&Path>) {
        self.put("/proc", Content::Processes);
        for device in DEVICES.iter().filter(|device| Path::new(device).exists()) {
            self.put(device, Content::Device(device.into()));
        }
        if let Some(scratch) = scratch {
            return self.put(scratch, Content::Scratch);
        }
        for (name, target) in DEVICE_LINKS {
            self.put(name, Content::Link(target.into()));
        }
        self.put("/dev/pts", Content::Terminals);
        self.put("/dev/shm", Content::Scratch);
        self.put("/tmp", Content::Scratch);
    }

    pub(super) fn add_system(&mut self, survey: &Survey, network: Network) -> Result<(), Error> {
        let restrictions = anchored_restrictions(self.policy)?;
        let lookups: Vec<_> = existing(if network == Network::Open { LOOKUPS } else { &[] }).collect();
        for trail in survey.0.iter().chain(&lookups) {
            self.add_system_path(trail, restrictions.as_ref());
        }
        let on_path = self.sandbox.host_variables.path().into_iter().flat_map(with_what_it_leads_to);
        for trail in on_path.filter_map(|folder| Trail::of_existing(&folder)) {
            if self.is_program_folder(&trail) {
                self.add_system_path(&trail, restrictions.as_ref());
            }
        }
        if network == Network::Gateway {
            self.add_lookups();
        }
        Ok(())
    }

    /// A `PATH` may name a whole project or home, or a link that an earlier command left.
    fn is_program_folder(&self, trail: &Trail) -> bool {
        let folder = &trail.end;
        let is_restricted = folder.starts_with(self.root)
            && (self.shows(folder) || self.policy.restriction(Access::Read, folder).is_some());
        let holds_own_files = self.own_folders().any(|own| own.starts_with(folder));
        let is_a_place = ["/tmp", "/etc", "/dev", "/proc"].iter().any(|place| folder == *place);
        !is_restricted && !holds_own_files && !is_a_place && !self.could_be_planted(trail)
    }

    fn own_folders(&self) -> impl Iterator<Item = &Path> {
        [self.root].into_iter().chain(self.policy.home().map(AsRef::as_ref))
    }

    fn could_be_planted(&self, trail: &Trail) -> bool {
        trail.links.iter().any(|(name, _)| self.policy.write(name).is_allowed())
    }

    fn add_system_path(&mut self, trail: &Trail, restrictions: Option<&Policy>) {
        let (path, Some(kind)) = (&trail.end, trail.kind) else { return };
        self.add_links(trail);
        for (name, target) in &trail.links {
            // A view would let `otherwise` in, and have a person asked about the time zone.
            let is_free = restrictions.is_none_or(|rules| rules.read(name).is_allowed());
            if is_free && self.shows(name) && self.policy.read(name).decision() == Decision::Escalate {
                self.put(name, Content::Link(target.clone()));
            }
        }
        let is_granted = match self.layout.cover(path) {
            Some((_, Content::Bind(_))) => true,
            // The view would let any-depth rules and `otherwise` in; it stays only where it allows more.
            Some((_, Content::View(_))) => self.policy.write(path).is_allowed(),
            _ => false,
        };
        if is_granted {
            return;
        }
        let was_in_view = self.shows(path);
        let coverage = restrictions.map_or(Coverage::Allowed, |rules| match kind.is_dir() {
            true => rules.beneath(Access::Read, path),
            false if rules.read(path).is_allowed() => Coverage::Allowed,
            false => Coverage::Denied,
        });
        match (coverage, restrictions) {
            (Coverage::Denied, _) => return,
            (Coverage::Mixed, _) if path.starts_with("/sys") => return,
            (Coverage::Mixed, Some(rules)) if self.means.fuse => self.view(path, rules, false),
            _ => {
                if coverage == Coverage::Mixed {
                    self.give_up(
                        GapKind::PathRules,
                        format!("the rules within {} would not hold", path.display()),
                    );
                }
                let bind = Bind {
                    source: path.clone(),
                    is_folder: kind.is_dir(),
                    is_writable: false,
                    is_optional: true,
                };
                self.put(path, Content::Bind(bind));
            }
        }
        if kind.is_dir() {
            self.keep_rules_within(path, was_in_view);
        }
    }

    /// A project in `/usr/src`, or a write grant in `/usr/local`, is no part of the system.
    fn keep_rules_within(&mut self, system: &Path, was_in_view: bool) {
        let mut folders: Vec<_> = self.own_folders().map(Path::to_owned).collect();
        if was_in_view {
            let regions = self.policy.regions().into_iter().map(|region| PathBuf::from(region.path));
            folders.extend(regions.filter(|path| self.policy.write(path).is_allowed()));
        }
        folders.retain(|folder| folder.starts_with(system) && Trail::follow(folder).is_plain_folder());
        for folder in folders {
            match self.layout.at(&folder) {
                Some(_) => {}
                None if was_in_view => self.view(&folder, self.policy, true),
                None => self.put(folder, Content::Skeleton),
            }
        }
    }

    /// Sends every lookup to the gateway.
    fn add_lookups(&mut self) {
        let system = rustix::system::uname();
        let hosts =
            format!("127.0.0.1 localhost {}\n::1 ip6-localhost\n", system.nodename().to_string_lossy());
        let files = [
            ("/etc/hosts", hosts),
            ("/etc/resolv.conf", format!("nameserver {}\nsearch .\n", RESOLVER.ip())),
            ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".to_owned()),
        ];
        for (path, text) in files {
            let path = Path::new(path);
            if !self.shows(path) || path.symlink_metadata().is_ok() {
                self.put(path, Content::Text(text));
            }
        }
    }

    pub(super) fn add_exposed(&mut self) {
        for path in &self.sandbox.exposed {
            let trail = Trail::follow(path);
            let (path, Some(kind)) = (&trail.end, trail.kind) else { continue };
            let is_readable = match self.layout.cover(path) {
                Some((_, Content::Bind(_))) => true,
                Some((_, Content::View(view))) if kind.is_dir() => {
                    view.policy.beneath(Access::Read, &self.sandbox.as_seen(path)) == Coverage::Allowed
                }
                Some((_, Content::View(view))) => view.policy.read(&self.sandbox.as_seen(path)).is_allowed(),
                _ => false,
            };
            if !self.could_be_planted(&trail) && path.parent().is_some() {
                self.add_links(&trail);
                if !is_readable {
                    self.bind(path, false);
                }
            }
        }
    }
}

/// A folder of `PATH`, and the folders beside it without which its programs are mere stubs: the interpreters
/// behind the shims of pyenv and its kin, and the packages that npm links to.
fn with_what_it_leads_to(folder: PathBuf) -> Vec<PathBuf> {
    let beside: &[&str] = match folder.file_name().and_then(|name| name.to_str()) {
        Some("shims") if folder.with_file_name("versions").is_dir() => &["libexec", "version", "versions"],
        Some("bin") => &["lib/node_modules"],
        _ => &[],
    };
    beside.iter().map(|name| folder.with_file_name(name)).chain([folder.clone()]).collect()
}

fn existing(paths: &[&str]) -> impl Iterator<Item = Trail> {
    paths.iter().map(Path::new).filter_map(Trail::of_existing)
}

fn settings() -> impl Iterator<Item = Trail> {
    let entries = fs::read_dir("/etc").into_iter().flatten().flatten();
    let wanted = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_setting));
    let is_real = !Path::new("/etc").is_symlink();
    wanted.map(move |entry| match entry.file_type() {
        Ok(kind) if is_real && !kind.is_symlink() => {
            Trail { links: Vec::new(), end: entry.path(), kind: Some(kind) }
        }
        _ => Trail::follow(&entry.path()),
    })
}

fn is_setting(name: &str) -> bool {
    SETTINGS
        .iter()
        .any(|known| known.strip_suffix('*').map_or(name == *known, |start| name.starts_with(start)))
}

/// A policy that reads everything but what a deny or escalate rule names from `/` or the home; `None` if there
/// is no such rule. Any-depth rules stay out of it, so that `*.pem` does not break TLS.
fn anchored_restrictions(policy: &Policy) -> Result<Option<Policy>, LoadError> {
    let anchored = |rules: &Rules| -> Rules {
        let is_anchored = |rule: &&String| rule.starts_with(['/', '~']);
        let exceptions = rules.0.iter().filter(|rule| rule.starts_with('!'));
        let mut kept: Vec<_> = rules.0.iter().filter(is_anchored).collect();
        if !kept.is_empty() {
            kept.extend(exceptions);
        }
        kept.into_iter().collect()
    };
    let mut layers = Vec::new();
    for layer in policy.layers() {
        let Some(written) = &layer.document.fs else { continue };
        let mut fs = FsBlock { read: Some(Grant::Everything), ..FsBlock::default() };
        (fs.deny.any, fs.escalate.any) = (anchored(&written.deny.any), anchored(&written.escalate.any));
        if !fs.deny.any.0.is_empty() || !fs.escalate.any.0.is_empty() {
            layers.push(Layer::new(&layer.name, Document { fs: Some(fs), ..Document::default() }));
        }
    }
    let mut layers = layers.into_iter();
    let Some(first) = layers.next() else { return Ok(None) };
    let first = Policy::new(first, &anchors(policy))?;
    Ok(Some(layers.try_fold(first, |rules, layer| rules.narrow(layer))?.on_disk().policy().clone()))
}

pub(super) fn anchors(policy: &Policy) -> Anchors {
    Anchors::new(policy.root()).with_optional_home(policy.home())
}
