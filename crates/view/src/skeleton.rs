//! A fixed tree of mount points, which tells its server of each name that is looked for and not there.
//!
//! The kernel keeps what it has been told for good, so a path that exists costs one request in all.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::io::Errno;
use zerocopy::IntoBytes;

use crate::wire::abi::{self, feature, opcode};
use crate::wire::{Call, Device};

const FOR_GOOD: u64 = u32::MAX as u64;
/// The least that the kernel accepts. Nothing is ever written.
const MAX_WRITE: u32 = 4096;

/// What a path of a [`Skeleton`] is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bone {
    /// A folder.
    Folder,
    /// An empty file.
    File,
    /// A symbolic link to this.
    Link(PathBuf),
}

/// A look for a name that a [`Skeleton`] lacks. The thread that looks waits until this has been handled.
#[derive(Clone, Copy, Debug)]
pub struct Miss<'a> {
    /// The path up to and with that name.
    pub path: &'a Path,
    /// The thread, as the mount's pid namespace numbers it.
    pub thread: u32,
}

#[derive(Debug)]
struct Node {
    path: PathBuf,
    bone: Bone,
    children: BTreeMap<OsString, u64>,
}

/// A file system of empty folders, empty files and links, to be mounted read-only with
/// [`mount_options`](crate::mount_options). It has no thread: call [`serve`](Self::serve) when its device is readable.
#[derive(Debug)]
pub struct Skeleton {
    device: Option<Device>,
    /// A node's number is its place here, counted from 1.
    nodes: Vec<Node>,
    /// The owner and times of every node.
    attributes: abi::Attr,
}

impl Skeleton {
    /// Takes absolute paths. The folders above them are implied.
    pub fn new<'a>(bones: impl IntoIterator<Item = (&'a Path, Bone)>) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().cast_signed();
        let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let attributes =
            abi::Attr { uid, gid, atime: now, mtime: now, ctime: now, links: 1, ..Default::default() };
        let root = Node { path: "/".into(), bone: Bone::Folder, children: BTreeMap::new() };
        let mut skeleton = Self { device: None, nodes: vec![root], attributes };
        for (path, bone) in bones {
            skeleton.add(path, bone);
        }
        skeleton
    }

    /// Takes the descriptor of `/dev/fuse` that has been mounted.
    pub fn attach(&mut self, device: OwnedFd) -> io::Result<()> {
        self.device = Some(Device::new(device)?);
        Ok(())
    }

    /// That descriptor, for as long as the mount lasts.
    pub fn device(&self) -> Option<BorrowedFd<'_>> {
        self.device.as_ref().map(AsFd::as_fd)
    }

    fn add(&mut self, path: &Path, bone: Bone) -> Option<()> {
        let mut at = 1;
        for name in path.iter().skip(1) {
            let next = self.nodes.len() as u64 + 1;
            let parent = self.nodes.get_mut(at as usize - 1)?;
            at = *parent.children.entry(name.to_owned()).or_insert(next);
            if at == next {
                let path = parent.path.join(name);
                self.nodes.push(Node { path, bone: Bone::Folder, children: BTreeMap::new() });
            }
        }
        self.nodes.get_mut(at as usize - 1).map(|node| node.bone = bone)
    }

    /// Answers a request, if one is waiting. If `on_miss` gives true, the kernel does not ask about that name again for
    /// a second.
    pub fn serve(&mut self, on_miss: impl FnOnce(Miss<'_>) -> bool) {
        let (Some(device), mut buffer) = (&self.device, [0; 2 * MAX_WRITE as usize]) else { return };
        match device.receive(&mut buffer).map(|request| request.and_then(Call::parse)) {
            Ok(
                None | Some(Call { opcode: opcode::FORGET | opcode::BATCH_FORGET | opcode::INTERRUPT, .. }),
            ) => {}
            Ok(Some(call)) => {
                device.reply(call.unique, self.answer(call, on_miss).as_deref().map_err(|errno| *errno))
            }
            Err(_) => self.device = None,
        }
    }

    fn answer(&self, mut call: Call<'_>, on_miss: impl FnOnce(Miss<'_>) -> bool) -> Result<Vec<u8>, Errno> {
        if call.opcode == opcode::INIT {
            return Ok(agree(call.take()?).as_bytes().into());
        }
        let node = self.node(call.node)?;
        Ok(match (call.opcode, &node.bone) {
            (opcode::LOOKUP, _) => {
                let name = call.name()?;
                match node.children.get(name) {
                    Some(&child) => self.entry(child)?.as_bytes().into(),
                    None => {
                        let is_dull = on_miss(Miss { path: &node.path.join(name), thread: call.thread });
                        abi::EntryOut { entry_seconds: is_dull.into(), ..Default::default() }
                            .as_bytes()
                            .into()
                    }
                }
            }
            (opcode::GETATTR, _) => {
                let attr = self.entry(call.node)?.attr;
                abi::AttrOut { valid_seconds: FOR_GOOD, attr, ..Default::default() }.as_bytes().into()
            }
            (opcode::READLINK, Bone::Link(target)) => target.as_os_str().as_bytes().into(),
            (opcode::READDIRPLUS, _) => self.list(node, call.take()?)?,
            (opcode::STATFS, _) => {
                abi::StatfsOut { block_size: 4096, name_length: 255, ..Default::default() }.as_bytes().into()
            }
            // The kernel then opens and closes without asking.
            _ => return Err(Errno::NOSYS),
        })
    }

    fn node(&self, number: u64) -> Result<&Node, Errno> {
        self.nodes.get((number as usize).wrapping_sub(1)).ok_or(Errno::STALE)
    }

    fn entry(&self, node: u64) -> Result<abi::EntryOut, Errno> {
        let (mode, size) = match &self.node(node)?.bone {
            Bone::Folder => (libc::S_IFDIR | 0o755, 0),
            Bone::File => (libc::S_IFREG | 0o444, 0),
            Bone::Link(target) => (libc::S_IFLNK | 0o777, target.as_os_str().len() as u64),
        };
        let attr = abi::Attr { ino: node, mode, size, ..self.attributes };
        Ok(abi::EntryOut {
            node,
            entry_seconds: FOR_GOOD,
            attr_seconds: FOR_GOOD,
            attr,
            ..Default::default()
        })
    }

    fn list(&self, folder: &Node, wanted: abi::TransferIn) -> Result<Vec<u8>, Errno> {
        // The kernel takes nothing but their type from the entries of the first two.
        let dots = [(&b"."[..], 1), (b"..", 1)];
        let names =
            dots.into_iter().chain(folder.children.iter().map(|(name, &node)| (name.as_bytes(), node)));
        let mut listing = Vec::new();
        for (next, (name, node)) in (1..).zip(names).skip(wanted.offset as usize) {
            let entry = self.entry(node)?;
            let dirent =
                abi::Dirent { ino: node, next, name_length: name.len() as u32, kind: entry.attr.mode >> 12 };
            let record = [entry.as_bytes(), dirent.as_bytes(), name].concat();
            let end = listing.len() + record.len().next_multiple_of(8);
            if end > wanted.size as usize {
                break;
            }
            listing.extend(record);
            listing.resize(end, 0);
        }
        Ok(listing)
    }
}

fn agree(offer: abi::InitIn) -> abi::InitOut {
    let features =
        offer.features & (feature::DO_READDIRPLUS | feature::PARALLEL_DIROPS | feature::CACHE_SYMLINKS);
    abi::InitOut {
        major: abi::MAJOR,
        minor: abi::MINOR,
        features,
        max_write: MAX_WRITE,
        ..Default::default()
    }
}
