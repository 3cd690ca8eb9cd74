//! Nodes that the host's folder does not have: added links, git's copy of its index, and what a checkout takes for a
//! denied file. They are never listed, and nothing that is done to one reaches the disk.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::{Outcome, Server, reply};
use crate::nodes::NodeId;
use crate::wire::Call;
use crate::wire::abi::{self, opcode, opened};

/// They are numbered from here, and so never meet the others.
const FIRST: NodeId = 1 << 63;

pub(crate) struct AddedLink {
    pub(crate) path: PathBuf,
    pub(crate) target: PathBuf,
}

struct StandIn {
    path: Arc<Path>,
    attr: abi::Attr,
    /// `None` cannot be read.
    content: Option<Vec<u8>>,
    /// How many references the kernel holds.
    lookups: u64,
}

#[derive(Default)]
pub(super) struct StandIns {
    nodes: HashMap<NodeId, StandIn>,
    /// The last that was shown at each path. The kernel keeps its content while it is shown again.
    latest: HashMap<Arc<Path>, NodeId>,
    count: u64,
}

impl StandIns {
    /// The kernel asks again at each use of the name, since the next caller may be shown something else.
    pub(super) fn introduce(
        &mut self,
        path: &Path,
        attr: abi::Attr,
        content: Option<Vec<u8>>,
    ) -> abi::EntryOut {
        let is_same = |known: &StandIn| known.attr == attr && known.content == content;
        let latest = self.latest.get(path).copied().filter(|id| self.nodes.get(id).is_some_and(is_same));
        let node = latest.unwrap_or(FIRST + self.count);
        let stand_in = self.nodes.entry(node).or_insert_with(|| {
            self.count += 1;
            StandIn { path: path.into(), attr, content, lookups: 0 }
        });
        stand_in.lookups += 1;
        self.latest.insert(Arc::clone(&stand_in.path), node);
        abi::EntryOut { node, attr, ..Default::default() }
    }

    pub(super) fn path(&self, id: NodeId) -> Option<&Arc<Path>> {
        Some(&self.nodes.get(&id)?.path)
    }

    /// The bytes of content that they hold.
    pub(super) fn size(&self) -> usize {
        self.nodes.values().filter_map(|stand_in| stand_in.content.as_ref()).map(Vec::len).sum()
    }

    pub(super) fn forget(&mut self, id: NodeId, lookups: u64) {
        let Some(stand_in) = self.nodes.get_mut(&id) else { return };
        stand_in.lookups = stand_in.lookups.saturating_sub(lookups);
        if stand_in.lookups == 0 {
            if self.latest.get(&stand_in.path) == Some(&id) {
                self.latest.remove(&stand_in.path);
            }
            self.nodes.remove(&id);
        }
    }
}

impl Server {
    pub(super) fn stand_in_attributes(&self, mode: u32, ino: u64, size: u64) -> abi::Attr {
        abi::Attr {
            ino,
            size,
            mode,
            links: 1,
            uid: self.owner.uid,
            gid: self.owner.gid,
            ..Default::default()
        }
    }

    /// The entry for `path`, if a link is added there.
    pub(super) fn look_up_added(&mut self, path: &Path) -> Option<abi::EntryOut> {
        let (index, link) = self.additions.links.iter().enumerate().find(|(_, link)| link.path == path)?;
        let target = link.target.as_os_str().as_bytes().to_vec();
        let attr =
            self.stand_in_attributes(libc::S_IFLNK | 0o777, u64::MAX - index as u64, target.len() as u64);
        Some(self.stand_ins.introduce(path, attr, Some(target)))
    }

    /// Answers a request about a stand-in.
    pub(super) fn dispatch_to_stand_in(&mut self, mut call: Call<'_>) -> Outcome {
        let StandIn { path, attr, content, .. } = self.stand_ins.nodes.get(&call.node).ok_or(Errno::STALE)?;
        let content = content.as_deref().ok_or(Errno::ACCESS);
        match call.opcode {
            opcode::GETATTR => reply(abi::AttrOut { attr: *attr, ..Default::default() }),
            opcode::READLINK => Ok(content?.to_vec()),
            opcode::OPEN => {
                let writes =
                    OFlags::from_bits_retain(call.take()?).intersects(OFlags::ACCMODE | OFlags::TRUNC);
                if writes || content.is_err() {
                    return Err(Errno::ACCESS.into());
                }
                reply(abi::OpenOut { flags: opened::KEEP_CACHE, ..Default::default() })
            }
            opcode::READ => {
                let abi::TransferIn { offset, size, .. } = call.take()?;
                let rest = content?.get(offset as usize..).unwrap_or_default();
                Ok(rest.get(..size as usize).unwrap_or(rest).to_vec())
            }
            opcode::WRITE => reply(abi::SizeOut { size: call.take::<abi::TransferIn>()?.size, padding: 0 }),
            opcode::FLUSH | opcode::FSYNC | opcode::RELEASE | opcode::READDIRPLUS => Ok(Vec::new()),
            opcode::GETXATTR => Err(Errno::NODATA.into()),
            opcode::LOOKUP => {
                let path = path.join(call.name()?);
                self.look_up_for_checkout(call.thread, &path, None).unwrap_or(Err(Errno::NOENT.into()))
            }
            // A change to an entry is judged by its path, and nothing else finds a file.
            _ => self.dispatch(call),
        }
    }
}
