//! Links that a view shows and the host's folder does not have. They are followed and never listed or changed.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::{Outcome, Server, Unanswered, reply};
use crate::nodes::NodeId;
use crate::wire::Call;
use crate::wire::abi::{self, opcode};

pub(crate) struct AddedLink {
    pub(crate) path: PathBuf,
    pub(crate) target: PathBuf,
}

/// Their nodes are numbered down from the top, and so never meet the others.
fn node(index: usize) -> NodeId {
    NodeId::MAX - index as NodeId
}

impl Server {
    /// The answer to a lookup of `path`, if a link is added there.
    pub(super) fn look_up_added(&self, path: &Path) -> Option<Outcome> {
        let (index, link) = self.additions.links.iter().enumerate().find(|(_, link)| link.path == path)?;
        let attr = self.describe_added(node(index), link);
        Some(reply(abi::EntryOut { node: node(index), attr, ..Default::default() }))
    }

    /// The answer to a request, if it is about an added link.
    pub(super) fn answer_for_added(&self, call: Call<'_>) -> Option<Outcome> {
        let link = self.additions.links.get(usize::try_from(NodeId::MAX - call.node).ok()?)?;
        Some(match call.opcode {
            opcode::GETATTR => {
                reply(abi::AttrOut { attr: self.describe_added(call.node, link), ..Default::default() })
            }
            opcode::READLINK => Ok(link.target.as_os_str().as_bytes().to_vec()),
            opcode::FORGET => Err(Unanswered::Settled),
            opcode::GETXATTR => Err(Errno::NODATA.into()),
            _ => Err(Errno::PERM.into()),
        })
    }

    fn describe_added(&self, ino: NodeId, link: &AddedLink) -> abi::Attr {
        let (size, mode) = (link.target.as_os_str().len() as u64, libc::S_IFLNK | 0o777);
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
}
