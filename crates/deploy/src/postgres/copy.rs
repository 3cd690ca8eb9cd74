//! A worker's copy of a channel's live revision. The processes of one machine share it.

use std::collections::HashMap;
use std::fs;

use bailiwick_resolve::deployed::{self, Joined};
use camino::{Utf8Path, Utf8PathBuf};
use postgres::{Client, Transaction};
use serde::{Deserialize, Serialize};

use super::{Channel, Told, schema};
use crate::account::lease;
use crate::disk;
use crate::error::{During, Error, Result};
use crate::memory::{self, Merge};
use crate::store::{COPY, Store};
use crate::tree::{Blob, Digests, Supply, Tree};

/// In the data's folder: the listing whose memory was last merged there.
const MERGED: &str = ".deployed-memory";
/// Content is fetched in batches of about this many bytes or files, which bounds the memory and the silences.
const BATCH_BYTES: u64 = 4 << 20;
const BATCH_FILES: usize = 1000;
const SWEEP_EVERY: u64 = 16;

#[derive(Debug)]
pub(super) struct LocalCopy {
    pub(super) channel: Channel,
    store: Utf8PathBuf,
    pub(super) data: Utf8PathBuf,
}

impl LocalCopy {
    pub(super) fn new(channel: Channel, home: &Utf8Path, data: Option<&Utf8Path>) -> Result<Self> {
        // The user and the host are left out: with another spelling of either, the data must stay the same.
        let (database, name) = (channel.address.database(), channel.name());
        let key =
            blake3::hash(format!("{database}\0{name}\0{}", data.unwrap_or("".into())).as_bytes()).to_hex();
        let store = home.join("tiers").join(format!("{}-{key:.16}", channel.tier));
        let data = data.map_or_else(|| store.join("data"), Utf8Path::to_owned);
        disk::make_folder(&store)?;
        disk::make_folder(&data)?;
        let real = |folder: &Utf8Path| folder.canonicalize_utf8().during("open the folder", folder);
        Ok(Self { channel, store: real(&store)?, data: real(&data)? })
    }

    /// Brings the copy to the live revision, and gives that revision's digest and files. `alive` is called whenever
    /// there is progress.
    pub(super) fn refresh(&self, client: &mut Client, alive: &dyn Fn()) -> Result<(String, Joined)> {
        // Locked before the database is read, so that a slow process cannot put an older revision back.
        let store = Store::create(&self.store)?;
        let mut transaction = schema::begin_reading(client)?;
        let history = self.channel.published(&mut transaction)?;
        let live = history.get(history.live)?;
        let tree = self.channel.read_tree(&mut transaction, history.live)?;
        alive();

        let number = self.write_out(&store, &mut transaction, (live.number, &tree), alive)?;
        let folder = store.revision(number);
        self.merge(Merge { workspace: &self.data, revision: &folder, number, only_adds: false }, &tree)?;
        let hold = deployed::hold(&folder).during("open", &folder)?;
        Ok((live.digest.clone(), Joined::new(folder, &self.data).holding(hold)))
    }

    /// The number of a folder that holds `tree`. It is the database's own unless that has been used here before, as
    /// after a restore from a backup.
    fn write_out(
        &self,
        store: &Store,
        transaction: &mut Transaction<'_>,
        (published, tree): (u64, &Tree),
        alive: &dyn Fn(),
    ) -> Result<u64> {
        let (file, digests) = (self.store.join(COPY), Digests::load(&Store::digests_file(&self.store)));
        let Newest { number: newest } = disk::read_record(&file)?.unwrap_or_default();
        if store.is_intact(newest, tree, &digests) {
            return Ok(newest);
        }
        let used = store.numbers()?.last().map_or(newest, |last| newest.max(*last));
        let (number, draft) = (published.max(used.saturating_add(1)), store.draft(tree, &digests)?);
        fetch(transaction, draft.missing(), |batch, supply| draft.receive(batch, supply).map(|_| alive()))?;
        draft.finish(number)?;
        disk::write_record(&file, &Newest { number })?;
        let leased = lease::all(store, &self.data)?.into_iter().map(|lease| lease.revision);
        store.retire(&leased.chain([number]).collect(), tree)?;
        if number / SWEEP_EVERY != newest / SWEEP_EVERY {
            store.sweep([Ok(tree.clone())])?;
        }
        digests.save(&Store::digests_file(&self.store));
        Ok(number)
    }

    /// With no record of what was merged before, nothing that is there can be told to be out of date.
    fn merge(&self, merge: Merge<'_>, tree: &Tree) -> Result<()> {
        let file = self.data.join(MERGED);
        let stored = disk::if_present(fs::read(&file)).during("read", &file)?;
        let old = stored.map(|bytes| Tree::unpack(file.as_str(), &bytes)).transpose()?;
        let only_adds = old.is_none();
        let old = old.unwrap_or_default();
        if memory::written(&old, tree).next().is_some() {
            Merge { only_adds, ..merge }.run(&old, tree)?;
            disk::replace(&file, &tree.pack().0)?;
        }
        Ok(())
    }
}

/// The record [`COPY`].
#[derive(Default, Serialize, Deserialize)]
struct Newest {
    number: u64,
}

/// Hands `files` to `receive` a batch at a time, with their content.
pub(super) fn fetch<'a>(
    transaction: &mut Transaction<'_>,
    files: impl IntoIterator<Item = (&'a str, &'a Blob)>,
    receive: impl Fn(&[(&str, &Blob)], Supply<'_>) -> Result<()>,
) -> Result<()> {
    let mut missing = files.into_iter().peekable();
    while missing.peek().is_some() {
        let (mut batch, mut bytes): (Vec<(&str, &Blob)>, u64) = (Vec::new(), 0);
        while let Some(file) = missing.next_if(|_| bytes < BATCH_BYTES && batch.len() < BATCH_FILES) {
            bytes = bytes.saturating_add(file.1.size);
            batch.push(file);
        }
        let digests: Vec<_> = batch.iter().map(|(_, blob)| &blob.digest[..]).collect();
        let rows = transaction
            .query("select content from bailiwick.blobs where digest = any($1)", &[&digests])
            .told()?;
        // Known by what it hashes to, so content that was damaged on the way is never found.
        let received = rows.iter().map(|row| row.try_get(0).map(|content| (blake3::hash(content), content)));
        let received: HashMap<_, &[u8]> = received.collect::<Result<_, _>>().told()?;
        receive(&batch, &|path, blob, to| {
            let content = received.get(&blob.digest.into());
            let content = content.ok_or_else(|| Error::Damaged(format!("`{path}` in the database")))?;
            to.write_all(content).during("copy", path.as_ref())
        })?;
    }
    Ok(())
}
