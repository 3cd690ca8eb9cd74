//! Starting and stopping a view.

use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::{fmt, io};

use bailiwick_policy::{Approvals, Policy, Refusal};
use rustix::fs::{Mode, OFlags};

use crate::gate::{Gate, Protected};
use crate::liaison::{Inbox, Liaison, Message, Sink};
use crate::server::{AddedLink, Additions, Server, WorkTree};
use crate::sys;

/// The data for `mount(2)` of a view whose device is the descriptor `device`. `uid` and `gid` are the user's, and
/// must be the same numbers for the process that mounts and the one that serves. Mount it as type `fuse`, with
/// `MS_NOSUID | MS_NODEV`.
pub fn mount_options(device: RawFd, uid: u32, gid: u32) -> String {
    format!("fd={device},rootmode=40000,user_id={uid},group_id={gid},default_permissions,allow_other")
}

/// A view that is being served.
///
/// Dropping it ends its threads and gives up its files, locks and watches; whoever still uses the mount gets
/// `ENOTCONN`. It does not wait for an approver that is still being asked.
#[derive(Debug)]
#[must_use = "a view stops when it is dropped"]
pub struct View {
    inbox: Inbox,
    threads: Vec<JoinHandle<()>>,
}

impl View {
    /// Describes a view of the host's folder `source`, which `policy` knows as `path`.
    pub fn builder(source: impl Into<PathBuf>, path: impl Into<PathBuf>, policy: Policy) -> Builder {
        Builder {
            source: source.into(),
            path: path.into().components().collect(),
            policy,
            protected: Vec::new(),
            mount_points: Vec::new(),
            additions: Additions::default(),
            approvals: Approvals::none(),
            sink: Arc::new(drop),
        }
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.inbox.post(Message::Stop);
        // The sink for refusals may be what drops the view, and the server waits for the sink.
        if self.threads.iter().all(|thread| thread.thread().id() != thread::current().id()) {
            self.threads.drain(..).for_each(|thread| drop(thread.join()));
        }
    }
}

/// What a [`View`] is to show.
#[must_use]
pub struct Builder {
    source: PathBuf,
    path: PathBuf,
    policy: Policy,
    protected: Vec<Protected>,
    mount_points: Vec<PathBuf>,
    additions: Additions,
    approvals: Approvals,
    sink: Sink,
}

impl fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Builder").field("source", &self.source).finish_non_exhaustive()
    }
}

impl Builder {
    /// Keeps a path from being written, whatever the policy grants, unless a grant names it exactly.
    pub fn protect(mut self, protected: Protected) -> Self {
        self.protected.push(protected);
        self
    }

    /// Shows `path` and the folders on the way to it, whatever the policy says, so that something else can be
    /// mounted there. It must exist in the source, and is spelled as the policy spells it.
    pub fn mount_point(mut self, path: impl Into<PathBuf>) -> Self {
        self.mount_points.push(path.into());
        self
    }

    /// Shows a symbolic link at `path` for as long as the source has nothing there. It is left out of listings.
    /// A link that the source has there is read with no grant.
    pub fn link(mut self, path: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        self.additions.links.push(AddedLink { path: path.into(), target: target.into() });
        self
    }

    /// Says that the index in `git_folder` is that of the host's work tree `top`, which `policy` covers by that
    /// path, so that git takes its unreadable files for unchanged. A `.git` beneath the source needs no such word.
    pub fn work_tree(
        mut self,
        git_folder: impl Into<PathBuf>,
        top: impl Into<PathBuf>,
        policy: Policy,
    ) -> Self {
        self.additions.work_trees.push(WorkTree { git_folder: git_folder.into(), top: top.into(), policy });
        self
    }

    /// Says that the folder that the policy knows as `folder` is seen at `inside`, which is then the path that git
    /// writes in the records of a worktree that it adds.
    pub fn shown_at(mut self, folder: impl Into<PathBuf>, inside: impl Into<PathBuf>) -> Self {
        self.additions.shown = Some((folder.into(), inside.into()));
        self
    }

    /// Who settles escalations. By default there is no one, and they are refused.
    pub fn approvals(self, approvals: Approvals) -> Self {
        Self { approvals, ..self }
    }

    /// Calls `sink` with each refusal, before the refused call returns. The view waits for it, so keep it quick.
    pub fn on_refusal(self, sink: impl Fn(Refusal) + Send + Sync + 'static) -> Self {
        Self { sink: Arc::new(sink), ..self }
    }

    /// Says where the `/proc` of the mount's pid namespace is, if that is not the server's own. The view looks there
    /// to tell git, and `access(2)`, from others who ask about a denied file.
    pub fn processes(mut self, folder: impl Into<PathBuf>) -> Self {
        self.additions.processes = Some(folder.into());
        self
    }

    /// Starts answering `device`, a descriptor of `/dev/fuse` that has been mounted with [`mount_options`].
    ///
    /// # Errors
    ///
    /// When the source is not a folder that can be opened, or the kernel is older than Linux 5.9.
    pub fn serve(self, device: OwnedFd) -> io::Result<View> {
        let Self { source, path, policy, protected, mount_points, additions, approvals, sink } = self;
        let explain = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot serve a view of {}: {error}", source.display()))
        };
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let root = rustix::fs::open(&source, flags, Mode::empty()).map_err(|errno| explain(errno.into()))?;
        let (inbox, messages) = Inbox::new().map_err(explain)?;
        let (liaison, liaison_thread) =
            Liaison::start(policy.clone(), approvals, sink, inbox.clone()).map_err(explain)?;

        let gate = Gate::new(policy, protected, mount_points);
        let (report, started) = mpsc::channel();
        let serve = move |[device, root, bell]: [OwnedFd; 3]| match Server::new(
            [device, root],
            &path,
            gate,
            additions,
            liaison,
            messages,
        ) {
            Ok(server) => {
                drop(report);
                server.run(bell);
            }
            Err(error) => drop(report.send(error)),
        };
        let server_thread =
            sys::spawn_apart("view:server", [device.as_fd(), root.as_fd(), inbox.bell()], serve)
                .map_err(explain)?;
        let view = View { inbox, threads: vec![server_thread, liaison_thread] };
        started.recv().map_or(Ok(view), |error| Err(explain(error)))
    }
}
