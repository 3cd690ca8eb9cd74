//! A new revision, in one transaction.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use postgres::binary_copy::BinaryCopyInWriter;
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::Type;
use postgres::{IsolationLevel, Transaction};

use super::{Channel, Told, schema};
use crate::error::{Error, Result};
use crate::store::Sent;
use crate::tree::{Blob, Contents, Digests, Shape, Tree};
use crate::{History, Options, Outcome, Report, history};

/// A file is one value of one row, and is held in memory at both ends.
const MAX_FILE_SIZE: u64 = 256 << 20;

/// A folder that has been listed, and can be published as it then was.
#[derive(Debug)]
pub struct Staged {
    channel: Channel,
    contents: Contents,
}

impl Channel {
    /// Lists the tier in `source`. An account's workspaces are left out, as are data and secrets.
    ///
    /// # Errors
    /// If something in it cannot be published.
    pub fn stage(&self, source: &Utf8Path) -> Result<Staged> {
        let contents = Contents::read(source, Shape::Tier, &Digests::default())?;
        if let Some((path, _)) = contents.tree.files().find(|(_, blob)| blob.size > MAX_FILE_SIZE) {
            return Err(Error::Unfit {
                path: path.to_owned(),
                reason: "a database takes no file over 256 MiB",
            });
        }
        Ok(Staged { channel: self.clone(), contents })
    }

    /// Its revisions.
    ///
    /// # Errors
    /// If the server cannot be reached, or there are none.
    pub fn history(&self) -> Result<History> {
        self.session(|client| match self.read_history(client)? {
            History { live: None, .. } => Err(self.unpublished(client)),
            history => Ok(history),
        })
    }

    /// Publishes an earlier revision again: `number`, or else the one that undoes the last deploy.
    ///
    /// # Errors
    /// If the server cannot be reached, or the history has no such revision.
    pub fn rollback(&self, number: Option<u64>, options: &Options) -> Result<Report> {
        self.transact(options, |transaction, history| {
            let wanted = history.rollback_target(number)?;
            let tree = self.read_tree(transaction, Some(wanted.number))?;
            let mut report =
                self.compare(&self.read_tree(transaction, history.live)?, &tree, history, options);
            if report.outcome == Outcome::Deployed {
                let note = options.note.clone().unwrap_or_else(|| wanted.rollback_note());
                report.revision =
                    Some(self.append(transaction, history, &tree, Some(&note), wanted.previous)?);
            }
            Ok(report)
        })
    }

    fn transact(
        &self,
        options: &Options,
        work: impl FnOnce(&mut Transaction<'_>, &History) -> Result<Report> + Send,
    ) -> Result<Report> {
        self.session(|client| {
            // Each statement must see what the publisher before this one committed, whatever the server's default.
            let builder = client.build_transaction().isolation_level(IsolationLevel::ReadCommitted);
            let mut transaction = builder.read_only(options.dry_run).start().told()?;
            if !options.dry_run {
                schema::begin_writing(&mut transaction)?;
            }
            let history = self.read_history(&mut transaction)?;
            let report = work(&mut transaction, &history)?;
            transaction.commit().told().map(|()| report)
        })
    }

    /// The report, but for the new revision's number and what was sent.
    fn compare(&self, old: &Tree, new: &Tree, history: &History, options: &Options) -> Report {
        let outcome = match (options.dry_run, history.live.is_some() && old == new) {
            (true, _) => Outcome::DryRun,
            (false, true) => Outcome::Unchanged,
            (false, false) => Outcome::Deployed,
        };
        Report { outcome, ..Report::new(self.to_string(), history.live, old.changes(new)) }
    }

    /// Adds a revision whose content is stored, and gives its number. Workers hear of it at the commit.
    fn append(
        &self,
        transaction: &mut Transaction<'_>,
        history: &History,
        tree: &Tree,
        note: Option<&str>,
        previous: Option<u64>,
    ) -> Result<u64> {
        let (number, (listing, digest)) = (history.live.unwrap_or(0).saturating_add(1), tree.pack());
        let (tier, name, previous) = (self.tier.as_str(), self.name(), previous.map(u64::cast_signed));
        let insert = "insert into bailiwick.revisions (tier, name, number, digest, listing, note, previous)
                      values ($1, $2, $3, $4, $5, $6, $7)";
        transaction
            .execute(insert, &[&tier, &name, &number.cast_signed(), &digest, &listing, &note, &previous])
            .told()?;
        if let Some(oldest) = history::oldest_to_keep(&history.revisions) {
            let forget = "delete from bailiwick.revisions where tier = $1 and name = $2 and number < $3";
            transaction.execute(forget, &[&tier, &name, &oldest.cast_signed()]).told()?;
            sweep(transaction)?;
        }
        transaction.batch_execute(&format!("notify {}", schema::TOPIC)).told().map(|()| number)
    }
}

impl Staged {
    /// Makes the listed files the tier's live revision, whole or not at all.
    ///
    /// # Errors
    /// If the server cannot be reached or refuses, or a file has changed since it was listed.
    pub fn publish(self, options: &Options) -> Result<Report> {
        let Self { channel, contents } = &self;
        let report = channel.transact(options, |transaction, history| {
            let old = channel.read_tree(transaction, history.live)?;
            let mut report = channel.compare(&old, &contents.tree, history, options);
            if report.outcome == Outcome::Deployed {
                let Sent { files, bytes } = self.send(transaction, &old)?;
                let number = channel.append(
                    transaction,
                    history,
                    &contents.tree,
                    options.note.as_deref(),
                    history.live,
                )?;
                (report.revision, report.sent_files, report.sent_bytes) = (Some(number), files, bytes);
            }
            Ok(report)
        })?;
        Ok(Report { left_out: self.contents.left_out, ..report })
    }

    /// Stores the content that the database lacks.
    fn send(&self, transaction: &mut Transaction<'_>, old: &Tree) -> Result<Sent> {
        let new = old.new_files(&self.contents.tree).map(|(path, blob)| (&blob.digest[..], (path, blob)));
        let mut wanted: BTreeMap<&[u8], (&str, &Blob)> = new.collect();
        let digests: Vec<_> = wanted.keys().copied().collect();
        for row in transaction
            .query("select digest from bailiwick.blobs where digest = any($1)", &[&digests])
            .told()?
        {
            wanted.remove(row.try_get::<_, &[u8]>(0).told()?);
        }
        let sink = transaction.copy_in("copy bailiwick.blobs (digest, content) from stdin binary").told()?;
        let mut writer = BinaryCopyInWriter::new(sink, &[Type::BYTEA, Type::BYTEA]);
        for (digest, (path, blob)) in &wanted {
            let mut content = Vec::new();
            self.contents.copy(path, blob, &mut content)?;
            writer.write(&[digest, &content]).told()?;
        }
        writer.finish().told()?;
        Ok(Sent::of(&wanted.into_values().collect::<Vec<_>>()))
    }
}

/// Removes the content that no revision of any tier has.
fn sweep(transaction: &mut Transaction<'_>) -> Result<()> {
    let mut used = BTreeSet::new();
    let query = "select distinct on (digest) listing from bailiwick.revisions";
    let mut rows = transaction.query_raw(query, [0_i32; 0]).told()?;
    while let Some(row) = rows.next().told()? {
        let tree = Tree::unpack("a revision in the database", row.try_get(0).told()?)?;
        used.extend(tree.files().map(|(_, blob)| blob.digest));
    }
    drop(rows);
    let used: Vec<_> = used.iter().map(|digest| &digest[..]).collect();
    let delete = "delete from bailiwick.blobs where not exists (select from unnest($1::bytea[]) used where used = digest)";
    transaction.execute(delete, &[&used]).told().map(drop)
}
