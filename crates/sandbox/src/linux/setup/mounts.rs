//! Builds the layout as a new root, and moves into it.
//!
//! The new root is mounted on top of the old and made the current folder. Until the move, an absolute path is
//! therefore the host's, and a relative one the sandbox's. No link is followed in either: the layout holds real
//! paths, so a link means that someone is changing the folders during the start.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::{
    AT_EMPTY_PATH, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY, MS_BIND,
    MS_NODEV, MS_NOEXEC, MS_NOSUID, MS_RDONLY, MS_REC,
};
use rustix::process::{getegid, geteuid};

use crate::Mechanism;
use crate::platform::layout::{Bind, Content};
use crate::platform::plan::Plan;
use crate::platform::protocol::Section;
use crate::platform::script::{Handover, Label, Script, Slot, call};

const OPEN_TREE_CLONE: i32 = 1;
const FSCONFIG_SET_STRING: i32 = 1;
const FSCONFIG_CMD_CREATE: i32 = 6;
const MOVE_FROM_DESCRIPTOR: i32 = 0x04;
const MOVE_TO_DESCRIPTOR: i32 = 0x40;

/// A device still works on a read-only mount, but its owner and mode, which are the host's, cannot be changed.
const DEVICE: u64 = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID;
const WRITABLE: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
const READ_ONLY: u64 = WRITABLE | MOUNT_ATTR_RDONLY;

const ROOTS_OWN: [&str; 4] = ["/", "/dev", "/etc", "/etc/ssl"];

pub(super) fn write(script: &mut Script, plan: &Plan, terminal: Option<&OwnedFd>) {
    let mut builder = Builder { plan, made: BTreeSet::new(), skeletons: vec![".".into()], views: 0 };
    for (path, content) in &plan.layout.entries {
        script.doing(Section::Init, format!("mount {}", path.display()));
        let is_optional = matches!(content, Content::Bind(Bind { is_optional: true, .. }));
        script.optional_if(is_optional, |script| builder.add(script, path, content));
    }
    // Programs find their terminal's name by looking for it in /dev.
    if let Some(name) = terminal.and_then(|terminal| rustix::termios::ttyname(terminal, Vec::new()).ok()) {
        script.optional_if(true, |script| {
            let console = Path::new("dev/console");
            make_file(script, console);
            bind(script, Path::new(std::ffi::OsStr::from_bytes(name.as_bytes())), console, true, DEVICE);
        });
    }

    script.doing(Section::Init, "move into the new root");
    for skeleton in &builder.skeletons {
        let attributes = [READ_ONLY, 0, 0, 0];
        call!(script, SYS_mount_setattr(AT_FDCWD, skeleton, 0, attributes, size_of_val(&attributes)));
    }
    call!(script, SYS_pivot_root(".", "."));
    call!(script, SYS_umount2(".", libc::MNT_DETACH));
    call!(script, SYS_chdir("/"));
}

pub(super) fn begin_root(script: &mut Script) {
    script.begin(Section::Ground, Label::Trying(Mechanism::Namespaces, "mount a new root".to_owned()));
    call!(script, SYS_fsopen("tmpfs", 0)).keep(Slot::FILE);
    call!(script, SYS_fsconfig(Slot::FILE, FSCONFIG_SET_STRING, "mode", "755", 0));
    call!(script, SYS_fsconfig(Slot::FILE, FSCONFIG_CMD_CREATE, 0, 0, 0));
    call!(script, SYS_fsmount(Slot::FILE, 0, WRITABLE)).keep(Slot::TREE);
    call!(script, SYS_move_mount(Slot::TREE, "", AT_FDCWD, "/", MOVE_FROM_DESCRIPTOR));
    call!(script, SYS_fchdir(Slot::TREE));
}

/// All of it is read-only: root, even with no capability, owns the kernel's controls and the modes of its files.
pub(super) fn mount_processes(script: &mut Script, target: &Path) {
    script.begin(Section::Init, Label::Trying(Mechanism::Namespaces, "mount /proc".to_owned()));
    call!(script, SYS_mount("proc", target, "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, 0));
}

struct Builder<'a> {
    plan: &'a Plan,
    /// The folders made so far.
    made: BTreeSet<&'a Path>,
    /// The file systems to make read-only once they are filled.
    skeletons: Vec<PathBuf>,
    views: u32,
}

impl<'a> Builder<'a> {
    fn add(&mut self, script: &mut Script, path: &'a Path, content: &Content) {
        let target = relative(path);
        let cover = self.plan.layout.cover_above(path);
        // Among the host's files the mount point is there already, and nothing may be made.
        let is_ours = cover.is_none_or(|(_, above)| above.source().is_none());
        let is_sheltered = path
            .ancestors()
            .skip(1)
            .all(|above| self.plan.layout.at(above).is_none_or(|above| above.source().is_none()));
        if is_ours {
            self.make_parents(script, path, cover.map_or(Path::new("/"), |(top, _)| top));
            match content {
                Content::Link(to) => drop(call!(script, SYS_symlinkat(to, AT_FDCWD, target))),
                Content::Text(text) => script.write_file(target, libc::O_CREAT, text),
                Content::Bind(Bind { is_folder: false, .. }) => make_file(script, target),
                Content::Device if !path.is_dir() => make_file(script, target),
                _ => drop(call!(script, SYS_mkdirat(AT_FDCWD, target, 0o755))),
            }
        }
        match content {
            Content::Bind(Bind { source, is_writable, .. }) => {
                bind(script, source, target, is_sheltered, if *is_writable { WRITABLE } else { READ_ONLY });
            }
            Content::View(_) => {
                mount_view(script, target);
                script.hand_over(Slot::TREE, Handover::View(self.views));
                self.views += 1;
            }
            Content::Device => bind(script, path, target, is_sheltered, DEVICE),
            Content::Scratch => {
                let size = self
                    .plan
                    .limits
                    .memory()
                    .map(|bytes| format!(",size={}", bytes.max(1)))
                    .unwrap_or_default();
                let mode = if path == crate::platform::layout::PRIVATE_HOME { "700" } else { "1777" };
                mount_new(script, "tmpfs", target, &format!("mode={mode}{size}"));
            }
            // A plain folder will do within a file system that ends up read-only.
            Content::Skeleton if matches!(cover, None | Some((_, Content::Skeleton))) => {}
            Content::Skeleton => {
                mount_new(script, "tmpfs", target, "mode=755");
                self.skeletons.push(target.to_owned());
            }
            Content::Text(text) if !is_ours => {
                let draft = Path::new(".draft");
                script.write_file(draft, libc::O_CREAT, text);
                bind(script, draft, target, false, READ_ONLY);
                call!(script, SYS_unlinkat(AT_FDCWD, draft, 0));
            }
            Content::Text(_) | Content::Link(_) => {}
            Content::Processes => mount_processes(script, target),
            Content::Terminals => {
                call!(
                    script,
                    SYS_mount("devpts", target, "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=666,mode=620")
                );
            }
        }
    }

    fn make_parents(&mut self, script: &mut Script, path: &'a Path, top: &Path) {
        let missing: Vec<_> = path.ancestors().skip(1).take_while(|folder| *folder != top).collect();
        for folder in missing.into_iter().rev().filter(|folder| self.made.insert(folder)) {
            call!(script, SYS_mkdirat(AT_FDCWD, relative(folder), 0o755));
        }
    }
}

/// Leaves the device in `Slot::TREE`. It must be opened in the namespace that mounts it.
pub(super) fn mount_view(script: &mut Script, target: &Path) {
    // First, so that a folder that cannot be reached is not taken for a lack of FUSE.
    script.locate(target, Slot::FILE);
    script.begin(Section::Init, Label::Trying(Mechanism::Fuse, "mount a view".to_owned()));
    call!(script, SYS_openat(AT_FDCWD, "/dev/fuse", libc::O_RDWR)).keep(Slot::TREE);
    let options = bailiwick_view::mount_options(Slot::TREE.0 as i32, geteuid().as_raw(), getegid().as_raw());
    mount_new(script, "fuse", target, &options);
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

fn make_file(script: &mut Script, target: &Path) {
    call!(script, SYS_mknodat(AT_FDCWD, target, libc::S_IFREG | 0o444, 0));
}

/// A target `is_sheltered` if none of the host's folders, in which a link could appear, is on the way to it.
fn bind(script: &mut Script, source: &Path, target: &Path, is_sheltered: bool, attributes: u64) {
    let attributes = [attributes, 0, 0, 0];
    // Half the work, where only root could put a link in the way.
    if is_sheltered && source.parent().is_some_and(|folder| ROOTS_OWN.iter().any(|own| folder == *own)) {
        call!(script, SYS_mount(source, target, 0, MS_BIND | MS_REC, 0));
        call!(
            script,
            SYS_mount_setattr(AT_FDCWD, target, AT_RECURSIVE, attributes, size_of_val(&attributes))
        )
        .only_after_success()
        .must_succeed();
        return;
    }
    let whole_tree = AT_EMPTY_PATH | AT_RECURSIVE;
    script.locate(source, Slot::FILE);
    call!(script, SYS_open_tree(Slot::FILE, "", OPEN_TREE_CLONE | whole_tree)).keep(Slot::TREE);
    call!(script, SYS_mount_setattr(Slot::TREE, "", whole_tree, attributes, size_of_val(&attributes)));
    if is_sheltered {
        call!(script, SYS_move_mount(Slot::TREE, "", AT_FDCWD, target, MOVE_FROM_DESCRIPTOR));
        return;
    }
    script.locate(target, Slot::FILE);
    call!(script, SYS_move_mount(Slot::TREE, "", Slot::FILE, "", MOVE_FROM_DESCRIPTOR | MOVE_TO_DESCRIPTOR));
}

fn mount_new(script: &mut Script, kind: &str, target: &Path, options: &str) {
    script.locate(target, Slot::FILE);
    let located = format!("/proc/self/fd/{}", Slot::FILE.0);
    call!(script, SYS_mount("bailiwick", located, kind, MS_NOSUID | MS_NODEV, options));
}
