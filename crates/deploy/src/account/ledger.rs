//! Which revision is live, and which is on its way.
//!
//! A revision is written down as *next* before anything that a reader sees is touched. Switching the link and merging
//! its memory can then be repeated, so whoever next takes the lock finishes what a kill cut short.

use std::collections::BTreeSet;
use std::fs;

use bailiwick_resolve::deployed::Deployment;
use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::Removal;
use super::lease::{self, Standing};
use crate::error::{During, Result};
use crate::memory::Merge;
use crate::store::Store;
use crate::tree::Tree;
use crate::{History, Revision, disk, history};

const FILE: &str = "history.json";

#[derive(Debug, Default, Serialize, Deserialize)]
struct Record {
    revisions: Vec<Revision>,
    next: Option<Next>,
    /// For a preview whose branch was deleted while a run was going on.
    is_removed: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Next {
    number: u64,
    /// The revision that it replaces.
    from: Option<u64>,
    /// Runs that start later are not waited for, or a busy workspace would never switch.
    after: Vec<String>,
}

/// A deployed workspace's records, locked.
#[derive(Debug)]
pub(super) struct Ledger {
    pub(super) place: Deployment,
    pub(super) store: Store,
    record: Record,
}

impl Ledger {
    pub(super) fn read(place: Deployment, store: Store) -> Result<Self> {
        let record = disk::read_record(&store.folder.join(FILE))?.unwrap_or_default();
        Ok(Self { place, store, record })
    }

    /// Reads the records, and lands a revision that need wait no longer.
    pub(super) fn open(place: Deployment, store: Store) -> Result<Self> {
        let mut ledger = Self::read(place, store)?;
        ledger.land()?;
        Ok(ledger)
    }

    pub(super) fn has_unfinished(place: &Deployment) -> Result<bool> {
        let record = disk::read_record::<Record>(&place.store().join(FILE))?;
        Ok(record.is_some_and(|record| record.next.is_some() || record.is_removed))
    }

    /// Does what was put off for a run that has now ended.
    pub(super) fn finish(mut self) -> Result<()> {
        if self.record.is_removed { self.remove().map(drop) } else { self.land().map(drop) }
    }

    pub(super) fn history(&self) -> Result<History> {
        Ok(History {
            revisions: self.record.revisions.clone(),
            live: self.place.live(),
            waiting: self.record.next.as_ref().map(|next| next.number),
            waits_for: self.waits_for()?,
        })
    }

    pub(super) fn in_flight(&self) -> Result<Vec<String>> {
        let leases = lease::all(&self.store, &self.place.workspace())?.into_iter();
        Ok(leases.filter(|lease| lease.standing != Standing::Abandoned).map(|lease| lease.run).collect())
    }

    fn waits_for(&self) -> Result<Vec<String>> {
        let Some(next) = self.record.next.as_ref().filter(|next| !next.after.is_empty()) else {
            return Ok(Vec::new());
        };
        Ok(self.in_flight()?.into_iter().filter(|run| next.after.contains(run)).collect())
    }

    /// The listing of a revision; an empty one for none.
    pub(super) fn tree(&self, number: Option<u64>) -> Result<Tree> {
        let Some(revision) = self.record.revisions.iter().find(|each| Some(each.number) == number) else {
            return Ok(Tree::default());
        };
        let path = self.tree_file(&revision.digest);
        Tree::unpack(path.as_str(), &fs::read(&path).during("read", &path)?)
    }

    fn tree_file(&self, digest: &str) -> Utf8PathBuf {
        self.store.folder.join("trees").join(digest)
    }

    pub(super) fn next_number(&self) -> Result<u64> {
        let used = self.record.revisions.iter().map(|each| each.number).chain(self.store.numbers()?);
        Ok(used.max().unwrap_or(0).saturating_add(1))
    }

    /// Writes a revision down as next, in place of any that waited, and lands it if it need not wait.
    pub(super) fn accept(
        &mut self,
        revision: Revision,
        listing: &[u8],
        [old, new]: [&Tree; 2],
        after: Vec<String>,
    ) -> Result<Vec<Utf8PathBuf>> {
        disk::make_folder(&self.store.folder.join("trees"))?;
        disk::replace(&self.tree_file(&revision.digest), listing)?;
        let next = Next { number: revision.number, from: self.place.live(), after };
        self.record.revisions.push(revision);
        (self.record.next, self.record.is_removed) = (Some(next.clone()), false);
        self.save()?;
        if next.after.is_empty() {
            self.switch(next.number, [old, new])
        } else {
            self.prune(old).map(|()| Vec::new())
        }
    }

    /// Withdraws what was put off, as the live revision is wanted after all.
    pub(super) fn withdraw(&mut self) -> Result<()> {
        if self.record.next.take().is_some() | std::mem::take(&mut self.record.is_removed) {
            self.save()?;
        }
        Ok(())
    }

    fn land(&mut self) -> Result<()> {
        let Some(Next { number, from, .. }) = self.record.next else { return Ok(()) };
        if self.place.live() == Some(number) || self.waits_for()?.is_empty() {
            self.switch(number, [&self.tree(from)?, &self.tree(Some(number))?])?;
        }
        Ok(())
    }

    /// Gives the paths at which overwritten memory is kept.
    fn switch(&mut self, number: u64, [old, new]: [&Tree; 2]) -> Result<Vec<Utf8PathBuf>> {
        let workspace = self.place.workspace();
        let (draft, link) = (self.store.folder.join(".link"), workspace.join(Deployment::LINK));
        disk::make_folder(&workspace)?;
        disk::remove(&draft)?;
        std::os::unix::fs::symlink(self.place.link_target(number), &draft).during("write", &draft)?;
        fs::rename(&draft, &link).during("switch", &link)?;
        disk::sync(&workspace)?;

        let kept =
            Merge { workspace: &workspace, revision: &self.store.revision(number), number, only_adds: false }
                .run(old, new)?;
        self.record.next = None;
        self.save()?;
        self.prune(new).map(|()| kept)
    }

    /// Lets go of the folders, the history and the content that nothing needs.
    fn prune(&mut self, live: &Tree) -> Result<()> {
        let leased =
            lease::all(&self.store, &self.place.workspace())?.into_iter().map(|lease| lease.revision);
        let next = self.record.next.as_ref().map(|next| next.number);
        let needed: BTreeSet<_> = leased.chain(self.place.live()).chain(next).collect();
        self.store.retire(&needed, live)?;

        let Some(oldest) = history::oldest_to_keep(&self.record.revisions) else { return Ok(()) };
        self.record.revisions.retain(|each| each.number >= oldest || needed.contains(&each.number));
        self.save()?;
        let kept = &self.record.revisions;
        for digest in disk::names(&self.store.folder.join("trees"))? {
            if !kept.iter().any(|each| each.digest == digest) {
                disk::remove(&self.tree_file(&digest))?;
            }
        }
        self.store.sweep(kept.iter().map(|each| self.tree(Some(each.number))))
    }

    /// The workspace leaves in one step, and then its store, so neither is ever seen in part.
    pub(super) fn remove(mut self) -> Result<Removal> {
        if lease::all(&self.store, &self.place.workspace())?
            .iter()
            .any(|lease| lease.standing == Standing::Running)
        {
            self.record.is_removed = true;
            return self.save().map(|()| Removal::Waiting);
        }
        let (workspace, store) = (self.place.workspace(), &self.store.folder);
        let bin = store.with_file_name(format!(".removed-{}", self.place.name()));
        disk::remove(&bin)?;
        disk::make_folder(&bin)?;
        disk::if_present(fs::rename(&workspace, bin.join("workspace"))).during("remove", &workspace)?;
        fs::rename(store, bin.join("store")).during("remove", store)?;
        disk::remove(&bin).map(|()| Removal::Removed)
    }

    fn save(&self) -> Result<()> {
        disk::write_record(&self.store.folder.join(FILE), &self.record)
    }
}
