//! From a folder, or from the history, to a new revision.

use std::fs;

use camino::Utf8Path;

use super::Target;
use super::ledger::Ledger;
use super::names::Branch;
use crate::error::{During, Error, Result};
use crate::history::Lineage;
use crate::store::Store;
use crate::tree::{Contents, Digests, Recalled, Shape, Tree, hash_file};
use crate::{Options, Outcome, Report, Revision, disk, memory};

/// A folder or an earlier revision that has been listed, and can be published as it then was.
#[derive(Debug)]
pub struct Staged {
    target: Target,
    contents: Contents,
    digests: Digests,
    recalled: Option<Recalled>,
}

impl Target {
    /// Lists the workspace in `source`. Nothing is written.
    ///
    /// # Errors
    /// If something in it cannot be published, or the destination holds something else.
    pub fn stage(&self, source: &Utf8Path) -> Result<Staged> {
        // A preview moves on to another name, when it is published, if its own has been taken.
        if !self.is_preview() {
            self.refuse_if_occupied()?;
        }
        if source.canonicalize_utf8().is_ok_and(|source| self.folder().starts_with(source)) {
            return Err(self.occupied("it lies within the folder that is being deployed"));
        }
        let digests = Digests::load(&Store::digests_file(&self.place.store()));
        let contents = Contents::read(source, Shape::Workspace, &digests)?;
        if contents.tree.get(bailiwick_resolve::deployed::Deployment::LINK).is_some() {
            let reason = "a deployed workspace has its own link of that name; rename it";
            return Err(Error::Unfit { path: "current".into(), reason });
        }
        Ok(Staged { target: self.clone(), contents, digests, recalled: None })
    }

    /// Stages an earlier revision: `number`, or else the one that undoes the last deploy. Publishing it is a rollback,
    /// which leaves data alone.
    ///
    /// # Errors
    /// If the history has no such revision, or its files were edited in the store.
    pub fn recall(&self, number: Option<u64>) -> Result<Staged> {
        let ledger = self.ledger()?;
        let (store, revision) = (&ledger.store, ledger.history()?.rollback_target(number)?.clone());
        let (number, digests) = (revision.number, Digests::load(&Store::digests_file(&store.folder)));
        let tree = ledger.tree(Some(number))?;
        let (recalled, contents) = if store.is_intact(number, &tree, &digests) {
            Recalled::in_place(revision, tree, store.revision(number))?
        } else {
            let (recalled, contents) = Recalled::in_scratch(revision, tree)?;
            contents.write(&contents.tree.files().collect::<Vec<_>>(), &|path, blob, to| {
                let object = store.object(blob);
                match object.exists() && hash_file(&object, to)? == blob.digest {
                    true => Ok(()),
                    false => Err(Error::Damaged(format!("the stored `{path}` of revision {number}"))),
                }
            })?;
            (recalled, contents)
        };
        Ok(Staged { target: self.clone(), contents, digests, recalled: Some(recalled) })
    }
}

impl Staged {
    /// Where the listed files are, for a check.
    pub fn folder(&self) -> &Utf8Path {
        &self.contents.folder
    }

    /// Makes the listed files the workspace's source, now or once the runs in flight have ended.
    ///
    /// # Errors
    /// If a file has changed since it was listed, or the account cannot be written. What was live stays so.
    pub fn publish(mut self, options: &Options) -> Result<Report> {
        let report = match self.target.place.live() {
            None if options.dry_run => {
                Report::new(self.target.name(), None, Tree::default().changes(&self.contents.tree))
            }
            _ => {
                let mut ledger = self.claim()?;
                if ledger.place.live().is_none() {
                    self.seed_state(&ledger)?;
                }
                self.put_to(&mut ledger, options)?
            }
        };
        Ok(Report { left_out: self.contents.left_out, ..report })
    }

    /// Locks the destination. Another branch may have taken a preview's name since it was chosen.
    fn claim(&mut self) -> Result<Ledger> {
        loop {
            let Target { place, branch } = &self.target;
            let store = Store::create(&place.store())?;
            let chosen =
                branch.as_ref().map_or_else(|| Ok(place.clone()), |branch| branch.place(place.account()))?;
            if chosen != *place {
                self.target.place = chosen;
                continue;
            }
            self.target.refuse_if_occupied()?;
            if let (Some(branch), None) = (branch, Branch::of(place)?) {
                branch.claim(place)?;
            }
            return Ledger::open(place.clone(), store);
        }
    }

    /// Copies the source's `state/` to a workspace that has none, whole or not at all.
    fn seed_state(&mut self, ledger: &Ledger) -> Result<()> {
        let (seed, state) = (self.contents.folder.join("state"), self.target.folder().join("state"));
        if !seed.symlink_metadata().is_ok_and(|found| found.is_dir()) || state.symlink_metadata().is_ok() {
            return Ok(());
        }
        let draft = ledger.store.folder.join(".state");
        disk::remove(&draft)?;
        Contents::read(&seed, Shape::Data, &Digests::default())?.copy_to(&draft)?;
        disk::make_folder(&self.target.folder())?;
        fs::rename(&draft, &state).during("write", &state)?;
        self.contents.left_out.retain(|path| path != "state");
        disk::sync_parent(&state)
    }

    fn put_to(&self, ledger: &mut Ledger, options: &Options) -> Result<Report> {
        let (tree, live) = (&self.contents.tree, ledger.place.live());
        let old = ledger.tree(live)?;
        let mut report = Report::new(ledger.place.name(), live, old.changes(tree));
        let is_live =
            old == *tree && live.is_some_and(|live| ledger.store.is_intact(live, tree, &self.digests));
        if !options.now && !is_live && live.is_some() {
            report.waits_for = ledger.in_flight()?;
        }
        let must_wait = !report.waits_for.is_empty();
        if options.dry_run || must_wait {
            report.will_overwrite = memory::at_risk(&ledger.place.workspace(), &old, tree);
        }
        if options.dry_run {
            return Ok(report);
        }
        let history = ledger.history()?;
        if must_wait && history.waiting.is_some() && ledger.tree(history.waiting)? == *tree {
            (report.outcome, report.revision) = (Outcome::Waiting, history.waiting);
            report.waits_for = history.waits_for;
        } else if is_live {
            ledger.withdraw()?;
            report.outcome = Outcome::Unchanged;
        } else {
            report.outcome = if must_wait { Outcome::Waiting } else { Outcome::Deployed };
            self.add_revision(ledger, &old, options, &mut report)?;
        }
        self.digests.save(&Store::digests_file(&ledger.store.folder));
        Ok(report)
    }

    fn add_revision(
        &self,
        ledger: &mut Ledger,
        old: &Tree,
        options: &Options,
        report: &mut Report,
    ) -> Result<()> {
        let (tree, number) = (&self.contents.tree, ledger.next_number()?);
        let draft = ledger.store.draft(tree, &self.digests)?;
        let sent = draft.receive(&draft.missing(), &|path, blob, to| self.contents.copy(path, blob, to))?;
        draft.finish(number)?;
        let earlier = self.recalled.as_ref().map(|recalled| &recalled.revision);
        let (listing, digest) = tree.pack();
        let revision = Revision::new(number, digest, Lineage::new(ledger.place.live(), earlier, options));
        report.kept_memory = ledger.accept(revision, &listing, [old, tree], report.waits_for.clone())?;
        (report.revision, report.sent_files, report.sent_bytes) = (Some(number), sent.files, sent.bytes);
        Ok(())
    }
}
