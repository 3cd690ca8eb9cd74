//! The layout as Landlock rules: a second wall behind the mounts, and the only one without them.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{FileType, OFlags};

use crate::platform::layout::{Bind, Content, Layout, children};
use crate::platform::plan::Plan;
use crate::platform::protocol::Section;
use crate::platform::script::{Script, Slot, call};
use crate::platform::sys;

// The versions of Landlock that first hold these.
const HOLDS_MOVES: u64 = 2;
pub(in crate::platform) const HOLDS_TRUNCATION: u64 = 3;
const HOLDS_DEVICE_CONTROL: u64 = 5;
pub(in crate::platform) const HOLDS_SIGNALS: u64 = 6;
pub(in crate::platform) const HOLDS_SOCKETS: u64 = 9;

const EXECUTE: u64 = 1 << 0;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const LIST: u64 = 1 << 3;
const MOVE: u64 = 1 << 13;
const TRUNCATE: u64 = 1 << 14;
const CONTROL_DEVICE: u64 = 1 << 15;
const CONNECT_SOCKET: u64 = 1 << 16;

const READ: u64 = EXECUTE | READ_FILE | LIST;
const EVERYTHING: u64 = u64::MAX;
/// The rights that a rule on anything but a folder may hold.
const OF_A_FILE: u64 = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | CONTROL_DEVICE | CONNECT_SOCKET;

/// Abstract sockets and signals stay within the sandbox.
const SCOPES: u64 = 0b11;
const RULE_PATH_BENEATH: i32 = 1;

/// Makes the rule set, which process 1 then fills and the command's process applies.
pub(super) fn begin(script: &mut Script) {
    let Ok(version) = sys::landlock_version() else { return };
    script.doing(Section::Ground, "make Landlock's rule set");
    let ruleset = [handled(version), 0, if version >= HOLDS_SIGNALS { SCOPES } else { 0 }];
    call!(script, SYS_landlock_create_ruleset(ruleset, size_of_val(&ruleset), 0))
        .keep(Slot::RULES)
        .may_fail();
}

pub(super) fn add_rules(script: &mut Script, plan: &Plan, descriptors: &BTreeMap<u8, OwnedFd>) {
    if !is_used(plan) {
        return;
    }
    script.doing(Section::Layout, "add Landlock's rules");
    let rules = Rules { handled: handled(plan.means.landlock), layout: &plan.layout };
    // A rule that cannot be added only grants less.
    script.optional_if(true, |script| {
        rules.allow_layout(script, plan.means.namespaces);
        for (&number, descriptor) in descriptors {
            rules.allow(script, Slot::parked(number), reopening(descriptor));
        }
    });
}

pub(super) fn apply(script: &mut Script, plan: &Plan) {
    if is_used(plan) {
        script.doing(Section::Command, "apply Landlock");
        call!(script, SYS_landlock_restrict_self(Slot::RULES, 0));
    }
}

/// The first version forbids every move between folders, which costs more than a second wall is worth.
fn is_used(plan: &Plan) -> bool {
    plan.means.landlock >= if plan.means.namespaces { HOLDS_MOVES } else { 1 }
}

fn handled(version: u64) -> u64 {
    let later = [
        (HOLDS_MOVES, MOVE),
        (HOLDS_TRUNCATION, TRUNCATE),
        (HOLDS_DEVICE_CONTROL, CONTROL_DEVICE),
        (HOLDS_SOCKETS, CONNECT_SOCKET),
    ];
    later.iter().filter(|(since, _)| version >= *since).fold(MOVE - 1, |all, (_, right)| all | right)
}

struct Rules<'a> {
    handled: u64,
    layout: &'a Layout,
}

impl Rules<'_> {
    fn allow_layout(&self, script: &mut Script, is_mounted: bool) {
        if is_mounted {
            // Everything that is mounted may be read.
            self.allow_path(script, Path::new("/"), READ);
            // It holds only what may be used, and is itself read-only.
            self.allow_path(script, Path::new("/dev"), EVERYTHING);
        }
        for (path, content) in &self.layout.entries {
            match content {
                _ if is_mounted && path.starts_with("/dev") => {}
                Content::Bind(Bind { is_writable: true, is_folder: false, .. }) => {
                    self.allow_path(script, path, OF_A_FILE)
                }
                Content::Device(source) if !source.is_dir() => self.allow_path(script, path, OF_A_FILE),
                Content::Bind(Bind { is_writable: true, .. })
                | Content::View(_)
                | Content::Device(_)
                | Content::Scratch
                | Content::Terminals => self.allow_path(script, path, EVERYTHING),
                Content::Bind(_) | Content::Processes if !is_mounted => self.allow_reading(script, path),
                _ => {}
            }
        }
    }

    /// Landlock cannot take a folder out of a rule, so a folder that holds a hidden one is allowed name by name.
    fn allow_reading(&self, script: &mut Script, path: &Path) {
        if !self.layout.beneath(path).any(|(_, content)| matches!(content, Content::Skeleton)) {
            return self.allow_path(script, path, if path.is_dir() { READ } else { READ & OF_A_FILE });
        }
        // What is granted can still be listed, and with it the names in the hidden folder.
        if matches!(self.layout.at(path), Some(Content::Bind(Bind { is_optional: false, .. }))) {
            self.allow_path(script, path, LIST);
        }
        for child in children(path).filter(|child| self.layout.at(child).is_none()) {
            self.allow_reading(script, &child);
        }
    }

    fn allow_path(&self, script: &mut Script, path: &Path, rights: u64) {
        script.locate(path, Slot::FILE);
        self.allow(script, Slot::FILE, rights);
    }

    fn allow(&self, script: &mut Script, slot: Slot, rights: u64) {
        let rule = [rights & self.handled, slot.0 as u64];
        call!(script, SYS_landlock_add_rule(Slot::RULES, RULE_PATH_BENEATH, rule, 0));
    }
}

/// The rights to open a descriptor again, as `/dev/stdout` does, in the mode that it already has.
fn reopening(descriptor: &OwnedFd) -> u64 {
    let kind = rustix::fs::fstat(descriptor).map(|status| FileType::from_raw_mode(status.st_mode));
    let control = if kind == Ok(FileType::CharacterDevice) { CONTROL_DEVICE } else { 0 };
    match rustix::fs::fcntl_getfl(descriptor).map(|flags| flags & OFlags::ACCMODE) {
        _ if kind == Ok(FileType::Directory) => 0,
        Ok(OFlags::WRONLY) => WRITE_FILE | TRUNCATE | control,
        Ok(OFlags::RDWR) => READ_FILE | WRITE_FILE | TRUNCATE | control,
        _ => READ_FILE | control,
    }
}
