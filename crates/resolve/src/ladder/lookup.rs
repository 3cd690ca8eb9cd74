//! The one rule for every kind: the nearest tier with a matching version wins, then its newest match.

use std::cmp::{Ordering, Reverse};
use std::ops::RangeBounds;
use std::sync::Arc;

use bailiwick_manifest::{Pin, Reference, nearest};

use super::shelf::Shelf;
use super::{Resource, Snapshot};
use crate::{Error, Kind, Tier};

/// What a reference resolves to, and what it does not.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Resolution {
    /// The resource that is used.
    pub winner: Arc<Resource>,
    /// The others of that name in the same or a farther tier, nearest first.
    pub shadows: Vec<Arc<Resource>>,
    /// Those in a nearer tier that the pin ruled out.
    pub passed_over: Vec<Arc<Resource>>,
}

impl Snapshot {
    /// The resource that a name and a pin resolve to. It is not parsed unless its version is needed.
    ///
    /// # Errors
    /// If there is none, or two of equal rank.
    #[inline]
    pub fn find(&self, kind: Kind, name: &str, pin: &Pin) -> Result<&Arc<Resource>, Error> {
        self.find_where(kind, name, pin, |_| true)
    }

    /// The winner for any version of a name, if there is one. It wastes no time on suggesting another name.
    ///
    /// # Errors
    /// If there are two of equal rank.
    #[inline]
    pub fn lookup(&self, kind: Kind, name: &str) -> Result<Option<&Arc<Resource>>, Error> {
        self.search(kind, name, &Pin::Any, |_| true)
    }

    /// As [`Snapshot::lookup`], among the versions that `pin` accepts.
    pub fn lookup_pinned(&self, kind: Kind, name: &str, pin: &Pin) -> Result<Option<&Arc<Resource>>, Error> {
        self.search(kind, name, pin, |_| true)
    }

    /// The error for a name that is not on the ladder, which suggests the nearest one that is.
    pub fn missing(&self, kind: Kind, name: &str) -> Error {
        self.not_found(kind, name, &Pin::Any, &|_| true)
    }

    #[inline]
    pub(crate) fn find_where(
        &self,
        kind: Kind,
        name: &str,
        pin: &Pin,
        is_eligible: impl Fn(&Resource) -> bool,
    ) -> Result<&Arc<Resource>, Error> {
        let winner = self.search(kind, name, pin, &is_eligible)?;
        winner.ok_or_else(|| self.not_found(kind, name, pin, &is_eligible))
    }

    #[inline]
    fn search(
        &self,
        kind: Kind,
        name: &str,
        pin: &Pin,
        is_eligible: impl Fn(&Resource) -> bool,
    ) -> Result<Option<&Arc<Resource>>, Error> {
        let is_any = matches!(pin, Pin::Any);
        let will_do = |resource: &Resource| is_eligible(resource) && (is_any || resource.satisfies(pin));
        for (position, shelf) in self.shelves.iter().enumerate() {
            let winner = match shelf.index(kind)?.get(name) {
                [] => continue,
                [only] => Some(only).filter(|only| will_do(only)),
                several => newest(candidates(several, pin).filter(|resource| will_do(resource)))?,
            };
            if let Some(winner) = winner {
                self.refuse_rivals(kind, name, position, shelf, winner)?;
                return Ok(Some(winner));
            }
        }
        Ok(None)
    }

    /// Modules have no order among themselves, so two that define one name cannot be chosen between.
    #[inline]
    fn refuse_rivals(
        &self,
        kind: Kind,
        name: &str,
        position: usize,
        shelf: &Shelf,
        winner: &Resource,
    ) -> Result<(), Error> {
        if !matches!(shelf.place.role, super::Role::Module(_)) || kind.accumulates() {
            return Ok(());
        }
        let equals = self
            .shelves
            .iter()
            .enumerate()
            .filter(|(at, other)| *at != position && other.place.rank() == shelf.place.rank());
        for (_, other) in equals {
            if let Some(rival) = other.index(kind)?.get(name).first() {
                return Err(ambiguous(winner, rival));
            }
        }
        Ok(())
    }

    /// The winner, with what it shadows and what its pin passes over.
    ///
    /// # Errors
    /// As [`Snapshot::find`], and if the winner's file has errors.
    pub fn explain(&self, kind: Kind, reference: &Reference) -> Result<Resolution, Error> {
        let winner = self.find(kind, &reference.name, &reference.pin)?;
        winner.definition()?;
        let others =
            self.namesakes(kind, &reference.name)?.into_iter().filter(|other| !Arc::ptr_eq(other, winner));
        let (passed_over, shadows) =
            others.cloned().partition(|other| other.place.rank() < winner.place.rank());
        Ok(Resolution { winner: Arc::clone(winner), shadows, passed_over })
    }

    /// Every resource of one name, nearest first and then newest first.
    ///
    /// # Errors
    /// If a folder cannot be listed.
    pub fn namesakes(&self, kind: Kind, name: &str) -> Result<Vec<&Arc<Resource>>, Error> {
        let mut all = Vec::new();
        for shelf in self.shelves.iter() {
            all.extend(shelf.index(kind)?.get(name));
        }
        all.sort_by(|one, other| precedence(one).cmp(&precedence(other)));
        Ok(all)
    }

    /// Every resource of a kind, shadowed ones included: by name, then nearest first, then newest first.
    ///
    /// # Errors
    /// If a folder cannot be listed.
    pub fn resources(&self, kind: Kind) -> Result<Vec<&Arc<Resource>>, Error> {
        self.resources_in(kind, ..)
    }

    /// As [`Snapshot::resources`], in some tiers only.
    pub fn resources_in(
        &self,
        kind: Kind,
        tiers: impl RangeBounds<Tier>,
    ) -> Result<Vec<&Arc<Resource>>, Error> {
        let mut all = Vec::new();
        for shelf in self.shelves.iter().filter(|shelf| tiers.contains(&shelf.place.tier)) {
            all.extend(shelf.index(kind)?.resources());
        }
        all.sort_by(|one, other| {
            one.name().cmp(other.name()).then_with(|| precedence(one).cmp(&precedence(other)))
        });
        Ok(all)
    }

    /// The winner of each name of a kind, by name. A name that is ambiguous has none.
    ///
    /// # Errors
    /// If a folder cannot be listed.
    pub fn winners(&self, kind: Kind) -> Result<Vec<&Arc<Resource>>, Error> {
        let mut all = self.resources(kind)?;
        all.dedup_by(|later, first| later.name() == first.name());
        Ok(all.into_iter().filter_map(|first| self.lookup(kind, first.name()).ok()?).collect())
    }

    /// The name of a kind that `name` is most likely a misspelling of.
    pub fn nearest_name(&self, kind: Kind, name: &str) -> Option<&str> {
        let indexes = self.shelves.iter().filter_map(|shelf| shelf.index(kind).ok());
        nearest(
            name,
            indexes
                .flat_map(|index| index.resources())
                .map(|resource| resource.name())
                .filter(|other| *other != name),
        )
    }

    #[cold]
    fn not_found(&self, kind: Kind, name: &str, pin: &Pin, is_eligible: &dyn Fn(&Resource) -> bool) -> Error {
        let namesakes = self.namesakes(kind, name).unwrap_or_default();
        let describe = |other: &&Arc<Resource>| match other.version() {
            Some(version) => format!("{version} ({})", other.tier()),
            None => format!("one with no version ({})", other.tier()),
        };
        let versions: Vec<_> =
            namesakes.iter().filter(|other| is_eligible(other)).take(10).map(describe).collect();
        let fix = match self.nearest_name(kind, name) {
            _ if !versions.is_empty() => format!("pin one of {}", versions.join(", ")),
            _ if !namesakes.is_empty() => {
                "a manifest that extends its own slug needs one in a farther tier".to_owned()
            }
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("add it under `{}/`, or correct the name", kind.folder()),
        };
        Error::NotFound {
            kind,
            reference: Reference { name: name.to_owned(), pin: pin.clone() }.to_string(),
            fix,
        }
    }
}

/// Sorts the resource that would win first.
fn precedence(resource: &Resource) -> impl Ord {
    (resource.place.rank(), resource.yields, Reverse((resource.hides_version(), resource.version())))
}

/// Those of one shelf's namesakes that may satisfy `pin`, found without a look at each of many versions.
fn candidates<'a>(
    sorted: &'a [Arc<Resource>],
    pin: &Pin,
) -> impl Iterator<Item = &'a Arc<Resource>> + Clone + use<'a> {
    let (unversioned, mut versioned) = sorted.split_at(sorted.partition_point(|it| it.version().is_none()));
    if let Pin::Exact(wanted) = pin {
        let order = |resource: &Resource| resource.version().map(|version| version.cmp_precedence(wanted));
        let end = |order_there| versioned.partition_point(|resource| order(resource) <= Some(order_there));
        versioned = versioned.get(end(Ordering::Less)..end(Ordering::Equal)).unwrap_or_default();
    }
    unversioned.iter().chain(versioned)
}

fn newest<'a>(
    matches: impl Iterator<Item = &'a Arc<Resource>> + Clone,
) -> Result<Option<&'a Arc<Resource>>, Error> {
    let Some(best) = matches.clone().min_by_key(|resource| precedence(resource)) else { return Ok(None) };
    let is_equal =
        |other: &&Arc<Resource>| !Arc::ptr_eq(other, best) && precedence(other) == precedence(best);
    matches.into_iter().find(is_equal).map_or(Ok(Some(best)), |rival| Err(ambiguous(best, rival)))
}

#[cold]
fn ambiguous(one: &Resource, other: &Resource) -> Error {
    let mut files = [one.file(), other.file()];
    files.sort();
    Error::Ambiguous { kind: one.kind(), name: one.name().to_owned(), files }
}
