//! The tables, and the queries that publishers and workers share.

use postgres::{Client, GenericClient, IsolationLevel, Row, Transaction};

use super::{Channel, Told};
use crate::error::{Error, Result};
use crate::tree::Tree;
use crate::{History, Revision, disk};

/// What publishers notify and workers listen to.
pub(super) const TOPIC: &str = "bailiwick";

/// The advisory lock that publishers take turns by: "bailiwic" in ASCII.
const WRITER: i64 = 0x6261_696c_6977_6963;

/// Whether the tables exist. It is an error if a newer release made them.
fn exists(client: &mut impl GenericClient) -> Result<bool> {
    let query = "select from pg_catalog.pg_tables where schemaname = 'bailiwick' and tablename = 'format'";
    if client.query_typed(query, &[]).told()?.is_empty() {
        return Ok(false);
    }
    let version: i32 =
        client.query_one("select max(version) from bailiwick.format", &[]).told()?.try_get(0).told()?;
    disk::refuse_newer("the database's schema `bailiwick`", version.unsigned_abs()).map(|()| true)
}

/// A transaction that sees one state of the database throughout, so that no content is swept from under it.
pub(super) fn begin_reading(client: &mut Client) -> Result<Transaction<'_>> {
    client.build_transaction().isolation_level(IsolationLevel::RepeatableRead).read_only(true).start().told()
}

/// Waits for other publishers, and makes the tables if this is the first.
pub(super) fn begin_writing(transaction: &mut Transaction<'_>) -> Result<()> {
    let begin = format!("set local synchronous_commit = on; select pg_advisory_xact_lock({WRITER})");
    transaction.batch_execute(&begin).told()?;
    if exists(transaction)? { Ok(()) } else { transaction.batch_execute(include_str!("schema.sql")).told() }
}

impl Channel {
    pub(super) fn read_history(&self, client: &mut impl GenericClient) -> Result<History> {
        if !exists(client)? {
            return Ok(History::default());
        }
        let query = r#"select number, digest, to_char(published at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"'), note, previous
                       from bailiwick.revisions where tier = $1 and name = $2 order by number"#;
        let rows = client.query(query, &[&self.tier.as_str(), &self.name()]).told()?;
        let revisions = rows.iter().map(revision).collect::<Result<Vec<_>, _>>().told()?;
        Ok(History { live: revisions.last().map(|newest| newest.number), revisions, ..History::default() })
    }

    /// The listing of a revision; an empty one for none.
    pub(super) fn read_tree(&self, client: &mut impl GenericClient, number: Option<u64>) -> Result<Tree> {
        let Some(number) = number else { return Ok(Tree::default()) };
        let query = "select listing from bailiwick.revisions where tier = $1 and name = $2 and number = $3";
        let row =
            client.query_one(query, &[&self.tier.as_str(), &self.name(), &number.cast_signed()]).told()?;
        let tree = Tree::unpack(&format!("revision {number} of {self}"), row.try_get(0).told()?)?;
        tree.validate().map(|()| tree)
    }

    /// The history, which must have a revision. The error names the channels that do.
    pub(super) fn published(&self, client: &mut impl GenericClient) -> Result<History> {
        let history = self.read_history(client)?;
        if history.live.is_some() {
            return Ok(history);
        }
        let query = "select string_agg(distinct tier || ' `' || name || '`', ', ') from bailiwick.revisions";
        let others = client.query_one(query, &[]).and_then(|row| row.try_get::<_, String>(0));
        let others = others.map(|others| format!(", which has {others}")).unwrap_or_default();
        Err(Error::NotDeployed(format!("{self}{others}")))
    }
}

fn revision(row: &Row) -> Result<Revision, postgres::Error> {
    Ok(Revision {
        number: row.try_get::<_, i64>(0)?.cast_unsigned(),
        digest: row.try_get(1)?,
        time: row.try_get(2)?,
        note: row.try_get(3)?,
        previous: row.try_get::<_, Option<i64>>(4)?.map(i64::cast_unsigned),
    })
}
