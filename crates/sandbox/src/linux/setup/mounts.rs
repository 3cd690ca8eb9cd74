//! Builds the layout as a new root, and moves into it.
//!
//! A draft, which is a file system in memory, is mounted within the old root. It holds the private folders, and the
//! new root, which is made the current folder. Until the move, an absolute path is therefore the host's, a relative one
//! the sandbox's, and one that starts with `..` the draft's. No link is followed in either: the layout holds real
//! paths, so a link means that someone is changing the folders during the start.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bailiwick_view::Bone;
use libc::{
    AT_EMPTY_PATH, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY, MS_BIND,
    MS_NODEV, MS_NOEXEC, MS_NOSUID, MS_RDONLY, MS_REC,
};
use rustix::process::{getegid, geteuid};

use crate::platform::layout::{Bind, Content, PRIVATE_HOME};
use crate::platform::plan::Plan;
use crate::platform::protocol::Section;
use crate::platform::script::{Argument, Handover, Label, Script, Slot, call};
use crate::{Mechanism, Watch};

const OPEN_TREE_CLONE: i32 = 1;

const FSCONFIG_CMD_CREATE: i32 = 6;
const MOVE_FROM_DESCRIPTOR: i32 = 0x04;
const MOVE_TO_DESCRIPTOR: i32 = 0x40;

/// A device still works on a read-only mount, but its owner and mode, which are the host's, cannot be changed.
const DEVICE: u64 = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID;
const WRITABLE: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
const READ_ONLY: u64 = WRITABLE | MOUNT_ATTR_RDONLY;

/// The draft, and the folders that only root can change.
const ROOTS_OWN: [&str; 5] = ["..", "/", "/dev", "/etc", "/etc/ssl"];

/// A folder that every machine has and no layout shows. On `/` itself, the draft would be unmounted in place of the
/// old root.
const DRAFT: &str = "/proc/fs";
/// In the draft, as is the next.
pub(super) const ROOT: &str = "root";
const SERVED_ROOT: &str = "served";

/// Room in the draft for the sandbox's own few files.
const LEAST_SIZE: u64 = 1 << 20;

/// Mounts the draft, and in it what needs no layout.
pub(super) fn begin(script: &mut Script) {
    script.begin(Section::Ground, Label::Trying(Mechanism::Namespaces, "mount a new root".to_owned()));
    call!(script, SYS_fsopen("tmpfs", 0)).keep(Slot::FILE);
    call!(script, SYS_fsconfig(Slot::FILE, FSCONFIG_CMD_CREATE, 0, 0, 0));
    call!(script, SYS_fsmount(Slot::FILE, 0, WRITABLE)).keep(Slot::TREE);
    call!(script, SYS_move_mount(Slot::TREE, "", AT_FDCWD, DRAFT, MOVE_FROM_DESCRIPTOR));
    call!(script, SYS_fchdir(Slot::TREE));
    script.hand_over(Slot::TREE, Handover::Private);
    call!(script, SYS_mkdirat(AT_FDCWD, ROOT, 0o755));

    script.begin(Section::Ground, Label::Trying(Mechanism::Namespaces, "mount /proc".to_owned()));
    call!(script, SYS_mkdirat(AT_FDCWD, "proc", 0o755));
    // All of it is read-only: root, even with no capability, owns the kernel's controls and the modes of its files.
    call!(script, SYS_mount("proc", "proc", "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, 0));
    script.locate(Path::new("proc"), Slot::FILE);
    script.hand_over(Slot::FILE, Handover::Processes);
}

/// Mounts a root for the host to serve, if that can be done, and asks it what every start will. A listing tells the
/// kernel of many mount points for the price of one.
pub(super) fn offer_root(script: &mut Script) {
    script.doing(Section::Root, "mount the root");
    script.optional_if(true, |script| {
        call!(script, SYS_mkdirat(AT_FDCWD, SERVED_ROOT, 0o755));
        let options = open_fuse(script);
        call!(script, SYS_mount("bailiwick", SERVED_ROOT, "fuse", MS_RDONLY | MS_NOSUID | MS_NODEV, options));
        script.hand_over(Slot::TREE, Handover::Skeleton);
        let (root, room) = (Path::new(SERVED_ROOT), [0_u8; 1024]);
        let buffer = room.as_slice().word(script);
        for folder in [".", "dev", "etc"] {
            call!(script, SYS_openat(AT_FDCWD, root.join(folder), libc::O_RDONLY)).keep(Slot::FILE);
            call!(script, SYS_getdents64(Slot::FILE, buffer, room.len()));
        }
        for path in ["bin", "lib", "lib64", "etc/ld.so.preload", "sys/devices/system/cpu"] {
            call!(script, SYS_readlinkat(AT_FDCWD, root.join(path), buffer, room.len()));
        }
    });
}

pub(super) fn write(script: &mut Script, plan: &Plan) {
    let is_served = plan.watch == Watch::Reads;
    let mut builder = Builder { plan, is_served, made: BTreeSet::new(), to_seal: Vec::new(), views: 0 };
    builder.enter_root(script);
    for (number, (path, content)) in plan.layout.entries.iter().enumerate() {
        script.doing(Section::Layout, format!("mount {}", path.display()));
        let is_optional =
            matches!(content, Content::Bind(Bind { is_optional: true, .. })) || path == "/dev/console";
        script.optional_if(is_optional, |script| builder.add(script, path, content, &in_draft(number)));
    }

    script.doing(Section::Layout, "move into the new root");
    for skeleton in &builder.to_seal {
        let attributes = [READ_ONLY, 0, 0, 0];
        call!(script, SYS_mount_setattr(AT_FDCWD, skeleton, 0, attributes, size_of_val(&attributes)));
    }
    call!(script, SYS_pivot_root(".", "."));
    call!(script, SYS_umount2(".", libc::MNT_DETACH));
    call!(script, SYS_chdir("/"));
}

/// Where the content of the layout's entry of this number is made.
fn in_draft(number: usize) -> PathBuf {
    format!("../{number}").into()
}

struct Builder<'a> {
    plan: &'a Plan,
    /// Whether the skeletons are one file system that the host serves, with all their names in it already.
    is_served: bool,
    /// The folders made so far.
    made: BTreeSet<&'a Path>,
    /// The file systems to make read-only once they are filled.
    to_seal: Vec<PathBuf>,
    views: u32,
}

impl<'a> Builder<'a> {
    fn enter_root(&mut self, script: &mut Script) {
        script.doing(Section::Layout, "mount a new root");
        if let Some(bytes) = self.plan.limits.memory() {
            let size = format!("size={}", bytes.max(LEAST_SIZE));
            call!(script, SYS_mount(0, ".", 0, libc::MS_REMOUNT | MS_NOSUID | MS_NODEV, size));
        }
        if !self.is_served {
            call!(script, SYS_mount("bailiwick", ROOT, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755"));
            call!(script, SYS_chdir(ROOT));
            return self.to_seal.push(".".into());
        }
        script.begin(Section::Layout, Label::Trying(Mechanism::Fuse, "mount the root".to_owned()));
        call!(script, SYS_chdir(SERVED_ROOT));
        call!(script, SYS_faccessat(AT_FDCWD, "proc", 0));
        // The parts that other mounts are about to cover.
        let layout = &self.plan.layout;
        for (number, (path, content)) in layout.entries.iter().enumerate() {
            if matches!(content, Content::Skeleton) && !layout.is_in_skeleton(path) {
                call!(script, SYS_mkdirat(AT_FDCWD, in_draft(number), 0o755));
                call!(script, SYS_mount(relative(path), in_draft(number), 0, MS_BIND, 0));
            }
        }
    }

    fn add(&mut self, script: &mut Script, path: &'a Path, content: &Content, draft: &Path) {
        let (layout, target) = (&self.plan.layout, relative(path));
        let cover = layout.cover_above(path);
        let is_in_skeleton = matches!(cover, None | Some((_, Content::Skeleton)));
        let is_sheltered = std::iter::successors(cover, |(top, _)| layout.cover_above(top))
            .all(|(_, above)| above.source().is_none());
        // Among the host's files the mount point is there already, and nothing may be made.
        if cover.is_none_or(|(_, above)| above.source().is_none()) && !(is_in_skeleton && self.is_served) {
            self.make_parents(script, path, cover.map_or(Path::new("/"), |(top, _)| top));
            match content.bone() {
                Bone::Link(to) => call!(script, SYS_symlinkat(to, AT_FDCWD, target)),
                Bone::File => call!(script, SYS_mknodat(AT_FDCWD, target, libc::S_IFREG | 0o444, 0)),
                Bone::Folder => call!(script, SYS_mkdirat(AT_FDCWD, target, 0o755)),
            };
        }
        let bind = |script: &mut Script, source: &Path, attributes| {
            bind(script, source, target, is_sheltered, attributes)
        };
        match content {
            Content::Bind(Bind { source, is_writable, .. }) => {
                bind(script, source, if *is_writable { WRITABLE } else { READ_ONLY });
            }
            Content::View(_) => {
                mount_view(script, target);
                script.hand_over(Slot::TREE, Handover::View(self.views));
                self.views += 1;
            }
            Content::Device(source) => bind(script, source, DEVICE),
            Content::Scratch => {
                call!(script, SYS_mkdirat(AT_FDCWD, draft, 0));
                call!(
                    script,
                    SYS_fchmodat(AT_FDCWD, draft, if path == PRIVATE_HOME { 0o700 } else { 0o1777 })
                );
                bind(script, draft, WRITABLE);
            }
            Content::Link(_) => {}
            Content::Skeleton if is_in_skeleton => {}
            Content::Skeleton if self.is_served => bind(script, draft, READ_ONLY),
            Content::Skeleton => {
                mount_new(script, "tmpfs", target, "mode=755");
                self.to_seal.push(target.to_owned());
            }
            Content::Text(text) => {
                script.write_file(draft, libc::O_CREAT, text);
                bind(script, draft, READ_ONLY);
            }
            Content::Processes => bind(script, Path::new("../proc"), READ_ONLY),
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

/// Leaves the device in `Slot::TREE`.
pub(super) fn mount_view(script: &mut Script, target: &Path) {
    // First, so that a folder that cannot be reached is not taken for a lack of FUSE.
    script.locate(target, Slot::FILE);
    script.begin(Section::Layout, Label::Trying(Mechanism::Fuse, "mount a view".to_owned()));
    let options = open_fuse(script);
    mount_new(script, "fuse", target, &options);
}

/// Gives the options to mount it with. It must be opened in the namespace that mounts it.
fn open_fuse(script: &mut Script) -> String {
    call!(script, SYS_openat(AT_FDCWD, "/dev/fuse", libc::O_RDWR)).keep(Slot::TREE);
    bailiwick_view::mount_options(Slot::TREE.0 as i32, geteuid().as_raw(), getegid().as_raw())
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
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
