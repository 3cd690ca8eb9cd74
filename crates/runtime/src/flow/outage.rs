//! Waiting out a tier that cannot tell its present revision, such as one whose database is down.
//!
//! An older revision may lack a ceiling, so nothing begins on one. Each try begins on the present revisions and keeps
//! them to its end, so an outage delays a run and does not fail it.

use std::io;
use std::sync::Arc;

use bailiwick_host::workspace::Workspace;
use bailiwick_resolve::{Source, Tier};

use super::Error;
use super::session::{Listener, Update};

/// The tiers that a host gave as sources of its own.
pub(super) type Sources = [(Tier, Arc<dyn Source>)];

/// `workspace`, with each of `sources` held at its present revision. While one cannot tell that, `gives_up` is
/// asked between looks, and sleeps. Nothing if it says so.
pub(super) fn settled(
    workspace: &Workspace,
    sources: &Sources,
    listener: Listener<'_>,
    gives_up: impl Fn() -> bool,
) -> Result<Option<Workspace>, Error> {
    if sources.is_empty() {
        return Ok(Some(workspace.clone()));
    }
    let (mut surroundings, mut has_told) = (workspace.surroundings().clone(), false);
    let settle = |(tier, source): &(Tier, Arc<dyn Source>)| {
        Ok((*tier, source.settle()?.unwrap_or_else(|| Arc::clone(source))))
    };
    let present = loop {
        match sources.iter().map(settle).collect::<io::Result<Vec<_>>>() {
            Ok(present) => break present,
            Err(cause) if !std::mem::replace(&mut has_told, true) => {
                listener(Update::Outage(&cause.to_string()))
            }
            Err(_) => {}
        }
        if gives_up() {
            return Ok(None);
        }
    };
    surroundings.sources.retain(|(tier, _)| present.iter().all(|(other, _)| other != tier));
    surroundings.sources.extend(present);
    Ok(Some(Workspace::open(&surroundings)?))
}
