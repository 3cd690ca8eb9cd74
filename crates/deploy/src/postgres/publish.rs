//! A new revision, in one transaction.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8Path;
use postgres::binary_copy::BinaryCopyInWriter;
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::Type;
use postgres::{IsolationLevel, Transaction};

use super::{Channel, Told, copy, schema};
use crate::error::{Error, Result};
use crate::history::{self, Lineage};
use crate::store::Sent;
use crate::tree::{Blob, Contents, Digests, Recalled, Shape, Tree};
use crate::{History, Options, Outcome, Report};

/// A file is one value of one row, and is held in memory at both ends.
const MAX_FILE_SIZE: u64 = 256 << 20;

/// A folder or an earlier revision that has been listed, and can be published as it then was.
#[derive(Debug)]
pub struct Staged {
    channel: Channel,
    contents: Contents,
    recalled: Option<Recalled>,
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
        Ok(Staged { channel: self.clone(), contents, recalled: None })
    }

    /// Its revisions.
    ///
    /// # Errors
    /// If the server cannot be reached, or there are none.
    pub fn history(&self) -> Result<History> {
        self.session(|client| self.published(client))
    }

    /// Stages an earlier revision in a temporary folder: `number`, or else the one that undoes the last deploy.
    /// Publishing it is a rollback.
    ///
    /// # Errors
    /// If the server cannot be reached, or the history has no such revision.
    pub fn recall(&self, number: Option<u64>) -> Result<Staged> {
        self.session(|client| {
            let mut transaction = schema::begin_reading(client)?;
            let revision = self.published(&mut transaction)?.rollback_target(number)?.clone();
            let tree = self.read_tree(&mut transaction, Some(revision.number))?;
            let (recalled, contents) = Recalled::in_scratch(revision, tree)?;
            copy::fetch(&mut transaction, contents.tree.files(), |batch, supply| {
                contents.write(batch, supply)
            })?;
            Ok(Staged { channel: self.clone(), contents, recalled: Some(recalled) })
        })
    }

    /// Adds a revision whose content is stored, and gives its number. Workers hear of it at the commit.
    fn append(
        &self,
        transaction: &mut Transaction<'_>,
        history: &History,
        tree: &Tree,
        Lineage { note, previous }: Lineage,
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
    /// Where the listed files are, for a check.
    pub fn folder(&self) -> &Utf8Path {
        &self.contents.folder
    }

    /// Makes the listed files the tier's live revision, whole or not at all.
    ///
    /// # Errors
    /// If the server cannot be reached or refuses, or a file has changed since it was listed.
    pub fn publish(self, options: &Options) -> Result<Report> {
        let report = self.channel.session(|client| {
            // Each statement must see what the publisher before this one committed, whatever the server's default.
            let builder = client.build_transaction().isolation_level(IsolationLevel::ReadCommitted);
            let mut transaction = builder.read_only(options.dry_run).start().told()?;
            if !options.dry_run {
                schema::begin_writing(&mut transaction)?;
            }
            let report = self.put_to(&mut transaction, options)?;
            transaction.commit().told().map(|()| report)
        })?;
        Ok(Report { left_out: self.contents.left_out, ..report })
    }

    fn put_to(&self, transaction: &mut Transaction<'_>, options: &Options) -> Result<Report> {
        let (channel, tree) = (&self.channel, &self.contents.tree);
        let history = channel.read_history(transaction)?;
        let old = channel.read_tree(transaction, history.live)?;
        let report = Report::new(channel.to_string(), history.live, old.changes(tree));
        if options.dry_run {
            return Ok(report);
        }
        if history.live.is_some() && old == *tree {
            return Ok(Report { outcome: Outcome::Unchanged, ..report });
        }
        let Sent { files: sent_files, bytes: sent_bytes } = self.send(transaction, &old)?;
        let earlier = self.recalled.as_ref().map(|recalled| &recalled.revision);
        let number =
            channel.append(transaction, &history, tree, Lineage::new(history.live, earlier, options))?;
        Ok(Report { outcome: Outcome::Deployed, revision: Some(number), sent_files, sent_bytes, ..report })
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
