//! What a sandbox asks, so that the kernel can hold the same policy.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;

use camino::Utf8PathBuf;

use crate::commands::{Argument, Command, Launch};
use crate::hosts::{self, Endpoint, Host};
use crate::layer::{Compiled, Role};
use crate::lists::{List, Mark, Outcome};
use crate::paths::LinkTargets;
use crate::paths::pattern::{self, Start};
use crate::policy::bytes;
use crate::verdict::Subject;
use crate::{Access, Anchors, Decision, Document, FsBlock, Grant, Layer, Policy, Verdict, escape_path};

/// The verdicts on a folder and everything beneath it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Coverage {
    /// Every path is allowed.
    Allowed,
    /// Every path is denied.
    Denied,
    /// They may differ, or escalate: ask about each path.
    Mixed,
}

/// A path and all beneath it, except what is in a deeper region.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Region {
    /// An absolute path, which need not exist.
    pub path: Utf8PathBuf,
    /// The verdicts on reading.
    pub read: Coverage,
    /// The verdicts on writing.
    pub write: Coverage,
}

impl Policy {
    /// Whether `folder` and everything beneath it is allowed alike, denied alike, or mixed.
    pub fn beneath(&self, access: Access, folder: &(impl AsRef<Path> + ?Sized)) -> Coverage {
        self.coverage(access, bytes(&self.root().as_std_path().join(folder)), true, Decision::Escalate)
    }

    /// Whether anything at or beneath `folder` might be read, so that the way to it must be visible.
    pub fn leads_to_grant(&self, folder: &(impl AsRef<Path> + ?Sized)) -> bool {
        self.beneath(Access::Read, folder) != Coverage::Denied
    }

    /// The file system, divided at `/`, at the root and at the literal start of each rule. Parents come first.
    pub fn regions(&self) -> Vec<Region> {
        self.regions_up_to(Decision::Escalate)
    }

    /// The same where no one can be asked: a region in which all would escalate is denied.
    pub fn regions_unasked(&self) -> Vec<Region> {
        self.regions_up_to(Decision::Allow)
    }

    fn regions_up_to(&self, usable: Decision) -> Vec<Region> {
        let landmarks = self
            .compiled()
            .flat_map(|layer| layer.paths.landmarks().into_iter().chain([layer.anchors.root.to_path_buf()]));
        let region = |path: Utf8PathBuf| Region {
            read: self.coverage(Access::Read, bytes(&path), false, usable),
            write: self.coverage(Access::Write, bytes(&path), false, usable),
            path,
        };
        landmarks.chain(["/".into()]).collect::<BTreeSet<_>>().into_iter().map(region).collect()
    }

    /// `usable` is the strictest decision that can still let an action through.
    fn coverage(&self, access: Access, folder: &[u8], past_landmarks: bool, usable: Decision) -> Coverage {
        let ranges = self.compiled().map(|layer| layer.paths.range(access, folder, past_landmarks));
        match ranges.fold((Decision::Allow, Decision::Allow), |all, one| (all.0.max(one.0), all.1.max(one.1)))
        {
            (best, _) if best > usable => Coverage::Denied,
            (_, Decision::Allow) => Coverage::Allowed,
            _ => Coverage::Mixed,
        }
    }

    /// What the deny and escalate rules alone say of a path. Outside the root, any-depth rules reach only into
    /// what is granted, so `*.pem` leaves the system's trust roots alone.
    pub fn restriction<'a>(
        &'a self,
        access: Access,
        path: &'a (impl AsRef<Path> + ?Sized),
    ) -> Option<Verdict<'a>> {
        let (base, path) = (bytes(self.root()), bytes(path));
        let is_granted = self.base.paths.is_granted(base, path);
        let subject = Subject::Path { access, base, path: Cow::Borrowed(path) };
        self.restricted(subject, |layer| layer.paths.restriction(access, base, path, is_granted))
    }

    pub(crate) fn restricted<'a>(
        &'a self,
        subject: Subject<'a>,
        mut judge: impl FnMut(&Compiled) -> Option<Outcome>,
    ) -> Option<Verdict<'a>> {
        let verdict = self.verdict(subject, |layer| judge(layer).unwrap_or(Outcome::FREE));
        (!verdict.is_allowed()).then_some(verdict)
    }

    /// A policy that lets an absolute `folder` be written and grants nothing else, under the same deny and escalate
    /// rules on paths. Any-depth rules go along only if they reach into that folder here.
    pub fn granting_only(&self, folder: &(impl AsRef<Path> + ?Sized)) -> Self {
        let is_reached = folder.as_ref().starts_with(self.root()) || self.leads_to_grant(folder);
        self.map_layers(|_, layer| {
            let FsBlock { mut deny, mut escalate, .. } = layer.source.document.fs.clone().unwrap_or_default();
            for rules in [&mut deny.any, &mut deny.write, &mut escalate.any, &mut escalate.write] {
                rules.0.retain(|rule| is_reached || rule.starts_with('!') || has_start(rule, &layer.anchors));
            }
            let grant = || Grant::from_iter([escape_path(&folder.as_ref().to_string_lossy())]);
            let write = (layer.role == Role::Base).then(grant);
            let fs = Some(FsBlock { write, deny, escalate, ..FsBlock::default() });
            let source = Layer::new(&layer.source.name, Document { fs, ..Document::default() });
            Some(Compiled::leniently(source, &layer.anchors, layer.role, &LinkTargets::new()).0)
        })
    }

    /// Whether the base layer grants this very path by name, rather than by a wildcard or a folder above it.
    pub fn names_exactly(&self, access: Access, path: &(impl AsRef<Path> + ?Sized)) -> bool {
        self.base.paths.names_exactly(access, bytes(self.root()), bytes(path))
    }

    /// Whether any host might be reached, with approval or without.
    pub fn grants_network(&self) -> bool {
        !self.compiled().any(|layer| layer.hosts.terms.is_closed())
    }

    /// Whether this host might be reached on some port, with approval or without. If not, even looking it up
    /// would carry data out.
    pub fn could_connect(&self, host: &str) -> bool {
        let Some(host) = Host::parse(host) else { return false };
        // Port 0 stands for all that no rule names.
        let ports = self.compiled().flat_map(|layer| layer.hosts.ports(&host)).chain([0]);
        ports
            .map(|port| Endpoint { host: host.clone(), port })
            .any(|endpoint| self.strictest(|layer| layer.hosts.judge(&endpoint)).1.decision != Decision::Deny)
    }

    /// May `name` be reached on `port`, now that it has led to `address`? No name may lead into a denied range,
    /// and one that only a wildcard grants may not lead to a loopback, private or link-local address.
    pub fn dial(&self, name: &str, address: IpAddr, port: u16) -> Verdict<'_> {
        let (subject, address) = (Subject::Host(hosts::spell(name, port).into()), address.to_canonical());
        let Some(host) = Host::parse(name) else { return self.malformed("it is not a host").about(subject) };
        let endpoint = Endpoint { host, port };
        let mut verdict = self.verdict(subject.clone(), |layer| layer.hosts.judge(&endpoint));
        if let Some(by_range) =
            self.restricted(subject.clone(), |layer| layer.hosts.range_restriction(address, port))
        {
            verdict = verdict.strictest(by_range.because("it leads to an address that matches"));
        }
        if let Host::Name(name) = &endpoint.host
            && let Some(layer) =
                self.compiled().find(|layer| layer.hosts.wildcard_leads_inside(name, address, port))
        {
            let cause =
                "only a wildcard grants it, and it leads to a loopback, private or link-local address";
            verdict = verdict.strictest(Verdict::unruled(layer, Decision::Deny, cause).about(subject));
        }
        verdict
    }

    /// Whether any exec could be refused.
    pub fn restricts_commands(&self) -> bool {
        !self.compiled().all(|layer| layer.commands.allows_everything())
    }

    /// Judges an exec by a confined tool on its real arguments, reading no shell text.
    ///
    /// `None` means that it is a shell with `-c`, a wrapper or a program such as `echo`, which needs no grant and
    /// earns no trust: judge what it starts with `start` again.
    pub fn start(&self, words: &[impl AsRef<str>]) -> Option<Verdict<'_>> {
        let arguments: Vec<_> = words.iter().map(|word| Argument::literal(word.as_ref())).collect();
        let Some(command) = Command::new(&arguments) else {
            return Some(self.malformed("there is no command"));
        };
        let passes = Launch::passes_through(&command);
        Some(command.judge(self, !passes)).filter(|verdict| !passes || !verdict.is_allowed())
    }

    /// Judges an exec by a granted program, which faces only the deny and escalate rules.
    pub fn descendant(&self, words: &[impl AsRef<str>]) -> Verdict<'_> {
        let arguments: Vec<_> = words.iter().map(|word| Argument::literal(word.as_ref())).collect();
        Command::new(&arguments)
            .map_or_else(|| self.malformed("there is no command"), |command| command.judge(self, false))
    }
}

/// Whether a deny or escalate rule starts at a folder, rather than at any depth.
fn has_start(rule: &str, anchors: &Anchors) -> bool {
    let (mark, mut has_start) = (Mark { list: List::Deny, exception: false, rule: 0 }, false);
    let _ = pattern::read(rule.trim(), mark, anchors, &mut |pattern| {
        has_start |= pattern.start != Start::AnyDepth
    });
    has_start
}
