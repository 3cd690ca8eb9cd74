//! A worker's copy of a channel's live revision. The processes of one machine share it.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};

use bailiwick_resolve::deployed::{self, Joined};
use camino::{Utf8Path, Utf8PathBuf};
use postgres::{Client, IsolationLevel, Transaction};

use super::{Channel, Told};
use crate::disk;
use crate::error::{During, Error, Result};
use crate::memory::Merge;
use crate::store::{Draft, Store};
use crate::tree::{Blob, Digests, Tree};

/// The number of the copy's newest folder, and its listing. The numbers are the copy's own, as a database that is
/// restored from a backup uses its numbers again.
const FILE: &str = "copy";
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
    pub(super) fn new(channel: Channel, cache: &Utf8Path, data: Option<&Utf8Path>) -> Result<Self> {
        let key = blake3::hash(format!("{channel}\0{}", data.unwrap_or("".into())).as_bytes()).to_hex();
        let store = cache.join("tiers").join(format!("{}-{key:.16}", channel.tier));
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
        let builder =
            client.build_transaction().isolation_level(IsolationLevel::RepeatableRead).read_only(true);
        let mut transaction = builder.start().told()?;
        let history = self.channel.read_history(&mut transaction)?;
        let Ok(live) = history.get(history.live) else {
            return Err(self.channel.unpublished(&mut transaction));
        };
        let tree = self.channel.read_tree(&mut transaction, history.live)?;
        alive();

        let (file, digests) = (self.store.join(FILE), Digests::load(&Store::digests_file(&self.store)));
        let stored = disk::if_present(fs::read(&file)).during("read", &file)?;
        let (mut number, old): (u64, Tree) =
            stored.map(|bytes| disk::unpack(file.as_str(), &bytes)).transpose()?.unwrap_or_default();
        if old != tree || !store.is_intact(number, &tree, &digests) {
            number = store.numbers()?.last().map_or(number, |last| number.max(*last)).saturating_add(1);
            let draft = store.draft(&tree, &digests)?;
            fetch(&mut transaction, &draft, alive)?;
            draft.finish(number)?;
            Merge { workspace: &self.data, revision: &store.revision(number), number: live.number }
                .run(&old, &tree)?;
            disk::replace(&file, &disk::pack(&(number, &tree)))?;
            store.retire(&BTreeSet::from([number]), &tree)?;
            if number % SWEEP_EVERY == 0 {
                store.sweep([Ok(tree)])?;
            }
            digests.save(&Store::digests_file(&self.store));
        }
        let folder = store.revision(number);
        let hold: File = deployed::hold(&folder).during("open", &folder)?;
        Ok((live.digest.clone(), Joined::new(folder, &self.data).holding(hold)))
    }
}

fn fetch(transaction: &mut Transaction<'_>, draft: &Draft<'_>, alive: &dyn Fn()) -> Result<()> {
    let mut missing = draft.missing().into_iter().peekable();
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
        draft.receive(&batch, &|path, blob, to| {
            let content = received.get(&blob.digest.into());
            let content = content.ok_or_else(|| Error::Damaged(format!("`{path}` in the database")))?;
            to.write_all(content).during("copy", path.as_ref())
        })?;
        alive();
    }
    Ok(())
}
