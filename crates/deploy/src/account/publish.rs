//! From a folder, or from the history, to a new revision.

use std::fs;

use camino::Utf8Path;

use super::Target;
use super::ledger::Ledger;
use super::names::Branch;
use crate::error::{During, Error, Result};
use crate::store::{Store, Supply};
use crate::tree::{Contents, Digests, Shape, Tree};
use crate::{Options, Outcome, Report, Revision, disk, memory};

/// A folder that has been listed, and can be published as it then was.
#[derive(Debug)]
pub struct Staged {
    target: Target,
    contents: Contents,
    digests: Digests,
}

/// A revision that is asked for.
struct Proposal<'a> {
    tree: &'a Tree,
    supply: Supply<'a>,
    digests: &'a Digests,
    note: Option<String>,
    previous: Option<u64>,
    /// Sees the revision's folder before it is accepted.
    vet: &'a dyn Fn(&Utf8Path) -> bool,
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
        Ok(Staged { target: self.clone(), contents, digests })
    }

    /// Publishes an earlier revision again: `number`, or else the one that undoes the last deploy. Data is left alone.
    ///
    /// # Errors
    /// If the history has no such revision, or its files were edited in the store.
    pub fn rollback(&self, number: Option<u64>, options: &Options) -> Result<Report> {
        self.rollback_if(number, options, &|_| true)
    }

    /// As [`Target::rollback`], provided that `vet` accepts the folder of that revision's files. A dry run does not ask.
    ///
    /// # Errors
    /// With [`Error::Declined`] if it does not.
    pub fn rollback_if(
        &self,
        number: Option<u64>,
        options: &Options,
        vet: &dyn Fn(&Utf8Path) -> bool,
    ) -> Result<Report> {
        let mut ledger = self.ledger()?;
        let wanted = ledger.history()?.rollback_target(number)?.clone();
        let supply: Supply<'_> =
            &|path, _, _| Err(Error::Damaged(format!("the stored `{path}` of revision {}", wanted.number)));
        let proposal = Proposal {
            tree: &ledger.tree(Some(wanted.number))?,
            supply,
            digests: &Digests::load(&Store::digests_file(&self.place.store())),
            note: options.note.clone().or_else(|| Some(wanted.rollback_note())),
            previous: wanted.previous,
            vet,
        };
        proposal.put_to(&mut ledger, options)
    }
}

impl Staged {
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
                let live = ledger.place.live();
                if live.is_none() {
                    self.seed_state(&ledger)?;
                }
                let proposal = Proposal {
                    tree: &self.contents.tree,
                    supply: &|path, blob, to| self.contents.copy(path, blob, to),
                    digests: &self.digests,
                    note: options.note.clone(),
                    previous: live,
                    vet: &|_| true,
                };
                proposal.put_to(&mut ledger, options)?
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
}

impl Proposal<'_> {
    fn put_to(self, ledger: &mut Ledger, options: &Options) -> Result<Report> {
        let Self { tree, supply, digests, note, previous, vet } = self;
        let live = ledger.place.live();
        let old = ledger.tree(live)?;
        let mut report = Report::new(ledger.place.name(), live, old.changes(tree));
        let is_live = old == *tree && live.is_some_and(|live| ledger.store.is_intact(live, tree, digests));
        if !options.now && !is_live && live.is_some() {
            report.waits_for = ledger.in_flight()?;
        }
        if options.dry_run || !report.waits_for.is_empty() {
            report.will_overwrite = memory::at_risk(&ledger.place.workspace(), &old, tree);
        }
        if options.dry_run {
            return Ok(report);
        }
        let history = ledger.history()?;
        if !report.waits_for.is_empty() && history.waiting.is_some() && ledger.tree(history.waiting)? == *tree
        {
            (report.outcome, report.revision, report.waits_for) =
                (Outcome::Waiting, history.waiting, history.waits_for);
        } else if is_live {
            ledger.withdraw()?;
            report.outcome = Outcome::Unchanged;
        } else {
            let (number, draft) = (ledger.next_number()?, ledger.store.draft(tree, digests)?);
            let sent = draft.receive(&draft.missing(), supply)?;
            draft.finish(number)?;
            if !vet(&ledger.store.revision(number)) {
                return Err(Error::Declined);
            }
            let (listing, digest) = tree.pack();
            let revision = Revision::new(number, digest, note, previous);
            report.kept_memory =
                ledger.accept(revision, (&listing, [&old, tree]), report.waits_for.clone())?;
            report.outcome = if report.waits_for.is_empty() { Outcome::Deployed } else { Outcome::Waiting };
            (report.revision, report.sent_files, report.sent_bytes) = (Some(number), sent.files, sent.bytes);
        }
        digests.save(&Store::digests_file(&ledger.store.folder));
        Ok(report)
    }
}
