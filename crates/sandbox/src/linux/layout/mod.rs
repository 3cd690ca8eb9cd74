//! What is where in the sandbox's file system.
//!
//! A layout is worked out from the policy's regions and a few `stat`s, never from a walk of the granted
//! folders. It is built at the host's own paths, in layers: the private places, the `grants`, the `system`,
//! and what to `protect`. Last, a shown folder is moved to where it is seen.

mod disk;
mod graft;
mod grants;
mod home;
mod identity;
mod protect;
mod system;
mod withheld;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use bailiwick_policy::Policy;
use bailiwick_view::Bone;
use rustix::fs::Access;
use rustix::io::Errno;

pub(super) use self::disk::{MOST_LINKS, Trail, children, locate, read_small, read_start};
pub(super) use self::home::{GRANTED, LIST_OF_LINKS, PRIVATE_HOME};
pub(super) use self::identity::{earlier_copies, is_made_for_git};
pub(super) use self::protect::Protected;
pub(super) use self::system::Survey;
pub(super) use self::withheld::WITHHELD;
use super::plan::{Means, Network};
use crate::sandbox::rebase;
use crate::{Error, Gap, GapKind, Mechanism, Sandbox};

/// The host's files, with no view between.
#[derive(Clone, Debug)]
pub(super) struct Bind {
    pub(super) source: PathBuf,
    pub(super) is_folder: bool,
    pub(super) is_writable: bool,
    /// It is left out if the sandbox may not open it.
    pub(super) is_optional: bool,
}

/// A host folder, with each name judged by a policy.
#[derive(Clone, Debug)]
pub(super) struct View {
    pub(super) source: PathBuf,
    pub(super) policy: Policy,
    /// Whether anything at its top might be written.
    pub(super) is_writable: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    Bind(Bind),
    View(View),
    /// This device of the host's, or folder of devices.
    Device(PathBuf),
    /// An empty file system that can be written.
    Scratch,
    /// A read-only file system that holds only the way to deeper entries, and hides what was there.
    Skeleton,
    Link(PathBuf),
    Text(String),
    /// `/proc`.
    Processes,
    /// `/dev/pts`.
    Terminals,
}

impl Content {
    /// The host path that it shows.
    pub(super) fn source(&self) -> Option<&Path> {
        match self {
            Self::Bind(Bind { source, .. }) | Self::View(View { source, .. }) => Some(source),
            _ => None,
        }
    }

    /// Whether the mount itself lets anything be written.
    pub(super) fn can_be_written(&self) -> bool {
        matches!(self, Self::Scratch | Self::View(_) | Self::Bind(Bind { is_writable: true, .. }))
    }

    /// What must be there for it to be mounted on.
    pub(super) fn bone(&self) -> Bone {
        match self {
            Self::Link(target) => Bone::Link(target.clone()),
            Self::Text(_) | Self::Bind(Bind { is_folder: false, .. }) => Bone::File,
            Self::Device(source) if !source.is_dir() => Bone::File,
            _ => Bone::Folder,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Layout {
    /// By path inside, so parents come first.
    pub(super) entries: BTreeMap<PathBuf, Content>,
    /// What every view keeps unwritable.
    pub(super) protected: Vec<Protected>,
    /// The folder with each repository's index, and its work tree.
    pub(super) indexes: Vec<(PathBuf, PathBuf)>,
    /// Files that nothing keeps from being made, and that are removed at the end.
    pub(super) to_remove: Vec<PathBuf>,
    /// Granted host folders that do not exist yet, and that no view can make on demand.
    pub(super) to_create: Vec<PathBuf>,
    /// Links to make in the home: the name within it, and the target.
    pub(super) home_links: Vec<(PathBuf, PathBuf)>,
    /// Links to make in the other private folders: the path, and the target.
    pub(super) private_links: Vec<(PathBuf, PathBuf)>,
    /// Files to make in the home, unless it has them: the name within it, and the text.
    pub(super) home_files: Vec<(PathBuf, String)>,
    pub(super) shown: Option<(PathBuf, PathBuf)>,
}

/// A layout in the making.
struct Planner<'a> {
    sandbox: &'a Sandbox,
    policy: &'a Policy,
    root: &'a Path,
    means: Means,
    layout: Layout,
    /// What would go unenforced, by kind: one phrase for each case.
    unheld: BTreeMap<GapKind, Vec<String>>,
}

impl Layout {
    pub(super) fn new(
        sandbox: &Sandbox,
        means: Means,
        network: Network,
        scratch: Option<&Path>,
        survey: &Survey,
        gaps: &mut Vec<Gap>,
    ) -> Result<Self, Error> {
        let policy = &sandbox.policy;
        let layout = Self { shown: sandbox.shown.clone(), ..Self::default() };
        let mut planner =
            Planner { sandbox, policy, root: policy.root().as_ref(), means, layout, unheld: BTreeMap::new() };
        planner.add_private_places(scratch);
        planner.add_grants();
        planner.add_grafts();
        planner.add_protection()?;
        planner.add_system(survey, network)?;
        planner.add_exposed();
        planner.move_grafts();
        planner.add_concealment();
        planner.add_home();
        planner.add_skeletons();
        planner.move_shown_folder();
        for (kind, mut cases) in planner.unheld {
            cases.dedup();
            let fix = match (means.namespaces, means.fuse) {
                (false, _) => Mechanism::Namespaces.fix(),
                (true, false) => Mechanism::Fuse.fix(),
                (true, true) => "create it before the start, or grant it as a folder, with `/**`",
            };
            gaps.push(Gap::new(kind, cases.join("; "), fix));
        }
        Ok(planner.layout)
    }

    pub(super) fn at(&self, path: impl AsRef<Path>) -> Option<&Content> {
        self.entries.get(path.as_ref())
    }

    /// The entry that `path` is, or is in.
    pub(super) fn cover(&self, path: &Path) -> Option<(&Path, &Content)> {
        let (top, content) = path.ancestors().find_map(|ancestor| self.entries.get_key_value(ancestor))?;
        Some((top, content))
    }

    /// The entry that the parent of `path` is, or is in.
    pub(super) fn cover_above(&self, path: &Path) -> Option<(&Path, &Content)> {
        self.cover(path.parent()?)
    }

    /// The entries strictly beneath `folder`.
    pub(super) fn beneath<'a>(
        &'a self,
        folder: &'a Path,
    ) -> impl Iterator<Item = (&'a PathBuf, &'a Content)> {
        let after = self.entries.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        after.take_while(move |(path, _)| path.starts_with(folder))
    }

    /// Whether the mounts let `path` be written, with no view to ask.
    pub(super) fn is_writable(&self, path: &Path) -> bool {
        matches!(
            self.cover(path),
            Some((_, Content::Scratch | Content::Bind(Bind { is_writable: true, .. })))
        )
    }

    /// Where a host path is seen.
    pub(super) fn inside(&self, path: &Path) -> PathBuf {
        let moved = self.shown.as_ref().and_then(|(folder, inside)| rebase(path, folder, inside));
        moved.unwrap_or_else(|| path.to_owned())
    }

    /// The host path that would be seen at `path`, were it granted.
    pub(super) fn outside(&self, path: &Path) -> PathBuf {
        let moved = self.shown.as_ref().and_then(|(folder, inside)| rebase(path, inside, folder));
        moved.or_else(|| rebase(path, WITHHELD.as_ref(), "/".as_ref())).unwrap_or_else(|| path.to_owned())
    }

    /// The host path that is seen at `path`, if the host's files are seen there.
    pub(super) fn on_host(&self, path: &Path) -> Option<PathBuf> {
        let (top, content) = self.cover(path)?;
        rebase(path, top, content.source()?)
    }

    /// Whether the entry at `path` is directly in the root or another skeleton.
    pub(super) fn is_in_skeleton(&self, path: &Path) -> bool {
        matches!(self.cover_above(path), None | Some((_, Content::Skeleton)))
    }

    /// All that the skeletons hold.
    pub(super) fn bones(&self) -> impl Iterator<Item = (&Path, Bone)> {
        let held = |(path, content): &(&PathBuf, &Content)| {
            matches!(content, Content::Skeleton) || self.is_in_skeleton(path)
        };
        self.entries.iter().filter(held).map(|(path, content)| (path.as_path(), content.bone()))
    }

    /// Programs find their terminal's name by looking for it in `/dev`.
    pub(super) fn add_console(&mut self, terminal: PathBuf) {
        self.entries.insert("/dev/console".into(), Content::Device(terminal));
    }

    /// The views, in the order in which they are mounted.
    pub(super) fn views(&self) -> impl Iterator<Item = (&PathBuf, &View)> {
        self.entries.iter().filter_map(|(path, content)| match content {
            Content::View(view) => Some((path, view)),
            _ => None,
        })
    }
}

impl Planner<'_> {
    fn put(&mut self, path: impl Into<PathBuf>, content: Content) {
        self.layout.entries.insert(path.into(), content);
    }

    fn bind(&mut self, path: &Path, is_writable: bool) {
        let bind =
            Bind { source: path.to_owned(), is_folder: path.is_dir(), is_writable, is_optional: false };
        self.put(path, Content::Bind(bind));
    }

    fn view(&mut self, path: &Path, policy: &Policy, is_writable: bool) {
        // Such as `/root`, under a grant of everything. Nothing in it can be reached, or served.
        if rustix::fs::access(path, Access::EXEC_OK) == Err(Errno::ACCESS) {
            return self.put(path, Content::Skeleton);
        }
        self.put(path, Content::View(View { source: path.to_owned(), policy: policy.clone(), is_writable }));
    }

    fn give_up(&mut self, kind: GapKind, case: String) {
        self.unheld.entry(kind).or_default().push(case);
    }

    /// Whether the host's files are seen at `path` already.
    fn shows(&self, path: &Path) -> bool {
        self.layout.cover(path).is_some_and(|(_, content)| content.source().is_some())
    }

    /// Makes the links of a trail exist inside too.
    fn add_links(&mut self, trail: &Trail) {
        for (name, target) in &trail.links {
            if !self.shows(name) && self.layout.at(name).is_none() {
                self.put(name, Content::Link(target.clone()));
            }
        }
    }

    /// Makes the root and the start exist. Then makes the folders that lead from a scratch file system to the
    /// host's files read-only, or a write beside a grant would seem to succeed, and vanish.
    fn add_skeletons(&mut self) {
        for folder in [self.root, &self.sandbox.start] {
            if !self.shows(folder) && self.layout.at(folder).is_none() && folder.parent().is_some() {
                self.put(folder, Content::Skeleton);
            }
        }
        let first_step = |path: &PathBuf| match self.layout.cover_above(path)? {
            (top, Content::Scratch) => {
                path.ancestors().skip(1).find(|folder| folder.parent() == Some(top)).map(Path::to_owned)
            }
            _ => None,
        };
        for folder in self.layout.entries.keys().filter_map(first_step).collect::<Vec<_>>() {
            self.put(folder, Content::Skeleton);
        }
    }

    /// Where a wider grant shows the folder at its own path as well, its entries are needed in both places.
    fn move_shown_folder(&mut self) {
        let Some((folder, inside)) = &self.sandbox.shown else { return };
        let stays = folder.parent().is_some_and(|parent| self.shows(parent));
        let mut moved = vec![(inside.clone(), Content::Skeleton)];
        for (path, content) in &self.layout.entries {
            moved.extend(rebase(path, folder, inside).map(|path| (path, content.clone())));
        }
        self.layout
            .entries
            .retain(|path, _| !path.starts_with(inside) && (stays || !path.starts_with(folder)));
        self.layout.entries.extend(moved);
    }
}
