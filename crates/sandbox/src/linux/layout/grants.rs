//! The policy's regions as mounts. A bind mount can only grant: one that hides or restricts a name is lost as
//! soon as the host replaces that name. So a folder is bound only if nothing beneath it is granted less, and
//! any other gets a view.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bailiwick_policy::{Access, Coverage, Decision, Region};

use super::{Bind, Content, Planner, Trail, children};
use crate::GapKind;

/// Places that a grant of everything leaves out. `/run` holds the sockets of services that would act for the
/// command, outside.
const PRIVATE: &[&str] = &["/proc", "/dev", "/tmp", "/run"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    None,
    Part,
    All,
}

impl From<Coverage> for Level {
    fn from(coverage: Coverage) -> Self {
        match coverage {
            Coverage::Denied => Self::None,
            Coverage::Mixed => Self::Part,
            Coverage::Allowed => Self::All,
        }
    }
}

impl From<Decision> for Level {
    fn from(decision: Decision) -> Self {
        match decision {
            Decision::Deny => Self::None,
            Decision::Escalate => Self::Part,
            Decision::Allow => Self::All,
        }
    }
}

/// How much of a region may be read and written, leaving aside the regions beneath it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Grant {
    read: Level,
    write: Level,
}

impl Grant {
    const NOTHING: Self = Self { read: Level::None, write: Level::None };

    fn is_whole(self) -> bool {
        self.read != Level::Part && self.write != Level::Part
    }

    fn exceeds(self, other: Self) -> bool {
        self.read > other.read || self.write > other.write
    }
}

#[derive(Debug, Default)]
struct Regions(BTreeMap<PathBuf, Grant>);

impl Regions {
    fn at(&self, path: &Path) -> Grant {
        path.ancestors().find_map(|ancestor| self.0.get(ancestor)).copied().unwrap_or(Grant::NOTHING)
    }

    fn above(&self, path: &Path) -> Grant {
        path.parent().map_or(Grant::NOTHING, |parent| self.at(parent))
    }

    /// Makes `path` a region of its own.
    fn divide_at(&mut self, path: &Path) {
        self.0.insert(path.to_owned(), self.at(path));
    }

    /// Whether a bind mount says all there is to say about a region and those beneath it.
    fn can_bind(&self, top: &Path, grant: Grant) -> bool {
        let mut beneath = self.0.range(top.to_owned()..).take_while(|(path, _)| path.starts_with(top));
        grant.is_whole() && !beneath.any(|(_, deeper)| grant.exceeds(*deeper))
    }
}

impl Planner<'_> {
    pub(super) fn add_grants(&mut self) {
        let mut regions = Regions::default();
        for region in self.usable_regions() {
            regions
                .0
                .insert(region.path.into(), Grant { read: region.read.into(), write: region.write.into() });
        }
        for folder in self.concealed_folders() {
            regions.0.remove(folder);
        }
        regions.divide_at(self.root);
        regions.divide_at(&self.sandbox.start);
        if let Some((folder, _)) = &self.sandbox.shown {
            regions.divide_at(folder);
        }
        let mut opened = self.open_linked_folders(&mut regions);
        for folder in self.graft_holders().into_iter().collect::<BTreeSet<_>>() {
            regions.divide_at(&folder);
            self.open_up(&folder, &mut regions);
            opened.push(folder);
        }
        regions.0.retain(|path, _| !self.is_grafted_over(path));
        if self.means.namespaces {
            self.open_up(Path::new("/"), &mut regions);
            opened.push("/".into());
        }

        for (path, &grant) in &regions.0 {
            if opened.contains(path) {
                self.add_opened(path);
            } else if grant.read != Level::None {
                self.add_region(path, grant, &regions);
            } else {
                self.hide(path);
            }
        }
        let links = if self.means.namespaces { &self.sandbox.links[..] } else { &[] };
        for (name, target) in links {
            self.put(name, Content::Link(self.layout.inside(&Trail::follow(target).end)));
        }
    }

    /// Only a view can ask, so with none what would be asked about is not granted.
    fn usable_regions(&mut self) -> Vec<Region> {
        let regions = self.policy.regions();
        if self.means.fuse {
            return regions;
        }
        let unasked = self.policy.regions_unasked();
        let mut lost: Vec<_> = regions
            .into_iter()
            .zip(&unasked)
            .filter(|(all, left)| all != *left)
            .map(|(all, _)| all.path)
            .collect();
        lost.dedup_by(|deeper, top| deeper.starts_with(top));
        for path in lost {
            self.give_up(
                GapKind::PathRules,
                format!("what needs approval at or beneath {path} would be refused unasked"),
            );
        }
        unasked
    }

    /// Makes each name in a folder a region, so that the folder itself can be the sandbox's own.
    fn open_up(&self, folder: &Path, regions: &mut Regions) {
        if regions.at(folder).read != Level::None {
            let shared = children(folder).filter(|child| !PRIVATE.iter().any(|private| child == *private));
            shared.for_each(|child| regions.divide_at(&child));
        }
    }

    fn open_linked_folders(&mut self, regions: &mut Regions) -> Vec<PathBuf> {
        let mut opened = Vec::new();
        for (name, _) in &self.sandbox.links {
            let folder = name.parent().unwrap_or(name);
            if !self.means.namespaces {
                self.give_up(GapKind::Links, format!("{} would not exist", name.display()));
            } else if regions.at(folder).write != Level::None
                && self.means.fuse
                && self.sandbox.graft.is_none()
            {
                // Only a view can add a name to a folder and still let it be written.
                let grant = Grant { write: Level::Part, ..regions.at(folder) };
                regions.0.insert(folder.to_owned(), grant);
            } else if !opened.iter().any(|done| done == folder) {
                regions.divide_at(folder);
                self.open_up(folder, regions);
                opened.push(folder.to_owned());
            }
        }
        opened
    }

    fn add_opened(&mut self, folder: &Path) {
        if folder.parent().is_some() {
            self.put(folder, Content::Skeleton);
        }
    }

    fn add_region(&mut self, path: &Path, grant: Grant, regions: &Regions) {
        let is_private = PRIVATE.iter().any(|private| path == *private);
        if path.starts_with("/proc")
            || path == "/dev"
            || (is_private && grant == regions.above(path) && path != self.root)
        {
            return;
        }
        let trail = Trail::follow(path);
        if !trail.links.is_empty() {
            // A link grants nothing: its target has a region of its own, or is not there.
            return self.add_links(&trail);
        }
        match trail.kind {
            None => self.add_missing(path, grant, regions),
            Some(_) if path.starts_with("/dev") && !path.starts_with("/dev/shm") => self.add_device(path),
            Some(kind) if kind.is_dir() => self.add_folder(path, grant, regions),
            Some(_) => self.add_file(path, regions),
        }
    }

    fn add_device(&mut self, path: &Path) {
        if self.layout.at(path).is_none() && self.policy.write(path).is_allowed() {
            self.put(path, Content::Device(path.into()));
        }
    }

    fn add_folder(&mut self, path: &Path, grant: Grant, regions: &Regions) {
        let can_bind = regions.can_bind(path, grant);
        let is_writable = grant.write != Level::None;
        let is_shown = self.sandbox.shown.as_ref().is_some_and(|(folder, _)| folder == path);
        match self.layout.cover(path).filter(|_| !is_shown) {
            // A mount point cannot be moved or removed, so none is put where the view would allow either.
            Some((_, Content::View(view)))
                if !can_bind || view.is_writable || regions.above(path).write != Level::None => {}
            Some((_, Content::Bind(bind))) if can_bind && bind.is_writable == is_writable => {}
            _ if can_bind => self.bind(path, is_writable),
            // The kernel's own file systems cannot be served through a view.
            _ if path.starts_with("/sys") => {}
            _ if self.means.fuse => self.view(path, self.policy, is_writable),
            Some((_, Content::Bind(bind))) if bind.is_writable == is_writable => {}
            _ => {
                self.bind(path, is_writable);
                let mode = if is_writable { "writable" } else { "readable" };
                let case = format!("all of {} would be {mode}, whatever the rules within it", path.display());
                self.give_up(GapKind::PathRules, case);
            }
        }
    }

    fn add_file(&mut self, path: &Path, regions: &Regions) {
        let level = |access| Level::from(self.policy.path(access, path).decision());
        let grant = Grant { read: level(Access::Read), write: level(Access::Write) };
        let is_writable = grant.write == Level::All;
        let is_in_view = matches!(self.layout.cover(path), Some((_, Content::View(_))));
        if is_in_view || (!grant.is_whole() && self.view_above(path, regions)) {
            return;
        }
        match self.layout.cover(path) {
            Some((_, Content::Bind(bind))) if grant.is_whole() && bind.is_writable == is_writable => {}
            _ => {
                if grant.read == Level::All {
                    self.bind(path, is_writable);
                }
                // Even with FUSE no view can go on `/` or `/tmp`. A file directly in one is refused unasked.
                if !grant.is_whole() && !self.means.fuse {
                    self.give_up(
                        GapKind::PathRules,
                        format!("no one would be asked about {}", path.display()),
                    );
                }
            }
        }
    }

    /// A write grant of something that is not there yet.
    fn add_missing(&mut self, path: &Path, grant: Grant, regions: &Regions) {
        let is_served = match self.layout.cover(path) {
            Some((_, Content::View(_) | Content::Bind(Bind { is_writable: true, .. }))) => true,
            _ => grant.write == Level::None,
        };
        if is_served || self.view_above(path, regions) {
            return;
        }
        // A grant with no wildcard may mean a file as well as a folder.
        let verdict = self.policy.write(path);
        if verdict.is_allowed() && verdict.rule().is_none_or(|rule| !rule.text().ends_with(['*', '/'])) {
            let case = format!("{} could not be created", path.display());
            return self.give_up(GapKind::PathRules, case);
        }
        self.layout.to_create.push(path.to_owned());
        self.add_folder(path, grant, regions);
        if let Some(Content::Bind(bind)) = self.layout.entries.get_mut(path) {
            bind.is_folder = true;
        }
    }

    /// Puts a view on the nearest folder above `path` that exists, if one can go there.
    fn view_above(&mut self, path: &Path, regions: &Regions) -> bool {
        let can_take_view = |folder: &&Path| {
            self.means.fuse
                && folder.parent().is_some()
                && !matches!(self.layout.at(folder), Some(Content::Scratch | Content::Skeleton))
        };
        let Some(folder) = path.ancestors().skip(1).find(|folder| folder.is_dir()).filter(can_take_view)
        else {
            return false;
        };
        self.view(folder, self.policy, regions.at(folder).write != Level::None);
        true
    }

    /// Those that a mount can cover. Any other is held as a deny rule is.
    fn concealed_folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.sandbox.concealed.iter().filter(|path| path.is_dir() && !self.root.starts_with(path))
    }

    pub(super) fn add_concealment(&mut self) {
        for folder in self.concealed_folders().cloned().collect::<Vec<_>>() {
            let is_writable = match self.layout.cover(&folder) {
                Some((_, Content::Bind(bind))) => bind.is_writable,
                Some((_, Content::View(view))) if view.policy.leads_to_grant(&folder) => false,
                _ => continue,
            };
            if is_writable && !self.means.namespaces {
                self.give_up(GapKind::PathRules, format!("{} would not be hidden", folder.display()));
            } else {
                self.pin_the_way_to(&folder);
                self.put(folder, Content::Skeleton);
            }
        }
    }

    /// With the `path-rules` gap accepted, a denied folder that exists is still hidden, until the host replaces
    /// it. In any other case nothing shows it, or a view does the hiding.
    fn hide(&mut self, path: &Path) {
        let is_bound = matches!(self.layout.cover(path), Some((_, Content::Bind(_))));
        if is_bound && self.means.namespaces && Trail::follow(path).is_plain_folder() {
            self.put(path, Content::Skeleton);
        }
    }
}
