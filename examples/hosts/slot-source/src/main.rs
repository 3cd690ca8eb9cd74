//! A host that fills the `references` slot from its own store of tickets: `cargo run -p example-slot-source`.

#![expect(clippy::print_stdout, reason = "the example shows what happens")]

use std::io::Read;

use bailiwick_manifest::Slot;
use bailiwick_mount::{ApplyOptions, BoxError, Mounter, Source, SourceFile};
use bailiwick_resolve::{Bound, Inputs, Snapshot, Tier, Tiers};
use camino::Utf8Path;

/// A row of what would be a database.
#[derive(Clone, Copy)]
struct Ticket {
    customer: &'static str,
    number: u32,
    revision: u32,
    text: &'static str,
}

impl Ticket {
    /// With the revision in it, an id never stands for two texts, so the cache can keep what it has read.
    fn id(&self) -> String {
        format!("{}@{}", self.number, self.revision)
    }
}

struct Tickets(Vec<Ticket>);

impl Source for Tickets {
    fn name(&self) -> &str {
        "tickets"
    }

    fn list(&self, _slot: Slot, bound: &Bound) -> Result<Vec<SourceFile>, BoxError> {
        let customer = bound.inputs.get("customer").and_then(|value| value.as_str()).ok_or("no customer")?;
        let theirs = self.0.iter().filter(|ticket| ticket.customer == customer);
        Ok(theirs
            .map(|ticket| SourceFile::new(format!("tickets/{}.md", ticket.number), ticket.id()))
            .collect())
    }

    fn open(&self, id: &str) -> Result<Box<dyn Read + '_>, BoxError> {
        println!("  the store is asked for {id}");
        let ticket = self.0.iter().find(|ticket| ticket.id() == id).ok_or("no such ticket")?;
        Ok(Box::new(ticket.text.as_bytes()))
    }
}

fn main() -> Result<(), BoxError> {
    let scratch = tempfile::tempdir()?;
    let folder = Utf8Path::from_path(scratch.path()).ok_or("the temporary folder's name is not UTF-8")?;
    let tiers = Tiers::new().with(Tier::Project, concat!(env!("CARGO_MANIFEST_DIR"), "/workspace"));
    let inputs = Inputs::from([("customer".to_owned(), "acme".into())]);
    let bound = Snapshot::open(&tiers)?.compose("triage")?.bind(&inputs)?;

    let login = Ticket { customer: "acme", number: 1, revision: 1, text: "Logging in fails.\n" };
    let export = Ticket { customer: "acme", number: 2, revision: 1, text: "The export is slow.\n" };
    let others = Ticket { customer: "globex", number: 3, revision: 1, text: "An invoice is wrong.\n" };
    let edited = Ticket { revision: 2, text: "The export is slow, on Mondays only.\n", ..export };

    for (title, export) in
        [("First apply", export), ("Nothing changed", export), ("One ticket edited", edited)]
    {
        println!("{title}");
        let mounter =
            Mounter::new(folder.join("cache")).source(Slot::References, Tickets(vec![login, export, others]));
        let applied =
            mounter.apply(&mounter.plan(&bound, &[])?, folder.join("image"), &ApplyOptions::default())?;
        let paths: Vec<_> = applied.changes.iter().map(|change| change.path.as_str()).collect();
        println!("  {:?}: {paths:?}", applied.outcome);
    }
    Ok(())
}
