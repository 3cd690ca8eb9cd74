//! The resources of one place, indexed by kind and name.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::{HashMap, HashMapExt};
use rayon::prelude::*;

use super::layout::{Candidate, Walk};
use super::place::Place;
use super::resource::Resource;
use crate::source::Stamp;
use crate::{Error, Kind};

/// Below this many files, starting other threads costs more than it saves.
const WORTH_THREADS: usize = 512;

/// When a snapshot reads its files.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    /// Each kind when it is first asked for.
    OnDemand,
    /// The same, with stamps, so that a later snapshot can take over what has not changed.
    Stamped,
    /// All at once, with the stamps that later tell what has changed.
    UpFront,
}

#[derive(Debug)]
pub(crate) struct Shelf {
    pub(crate) place: Arc<Place>,
    indexes: [OnceLock<Result<Arc<Index>, Error>>; Kind::ALL.len()],
    earlier: Option<Earlier>,
}

/// The latest index of each kind of one place, shared by a snapshot and those that [renew](super::Snapshot::renew) it.
pub(super) type Earlier = Arc<[Mutex<Option<Arc<Index>>>; Kind::ALL.len()]>;

#[derive(Debug, Default)]
pub(crate) struct Index {
    names: HashMap<Box<str>, Namesakes>,
    witnesses: Vec<(String, Stamp)>,
}

/// The resources of one name. Nearly always there is one, and it is kept without a further allocation.
#[derive(Debug)]
enum Namesakes {
    One(Arc<Resource>),
    /// By version, after those that have none.
    Many(Box<[Arc<Resource>]>),
}

impl Namesakes {
    fn as_slice(&self) -> &[Arc<Resource>] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::Many(many) => many,
        }
    }
}

impl Shelf {
    pub(super) fn on_demand(place: Place, earlier: Option<Earlier>) -> Self {
        Self { place: Arc::new(place), indexes: Default::default(), earlier }
    }

    /// Reads everything now, and takes what has not changed from `previous`.
    pub(super) fn up_front(place: Place, previous: Option<&Self>) -> Self {
        let place = previous.map_or_else(|| Arc::new(place), |previous| Arc::clone(&previous.place));
        let index = |kind| {
            let old = previous.and_then(|previous| previous.indexes.get(kind as usize)?.get()?.as_ref().ok());
            Index::after(old, &place, kind, Reading::UpFront)
        };
        Self { indexes: Kind::ALL.map(|kind| index(kind).into()), place, earlier: None }
    }

    #[inline]
    pub(crate) fn index(&self, kind: Kind) -> Result<&Index, Error> {
        #[expect(clippy::indexing_slicing, reason = "there is a cell for each kind")]
        let cell = &self.indexes[kind as usize];
        cell.get_or_init(|| self.read(kind)).as_deref().map_err(Clone::clone)
    }

    fn read(&self, kind: Kind) -> Result<Arc<Index>, Error> {
        let Some(latest) = self.earlier.as_ref().and_then(|earlier| earlier.get(kind as usize)) else {
            return Index::after(None, &self.place, kind, Reading::OnDemand);
        };
        let latest = || latest.lock().unwrap_or_else(PoisonError::into_inner);
        let old = latest().clone();
        let index = Index::after(old.as_ref(), &self.place, kind, Reading::Stamped)?;
        *latest() = Some(Arc::clone(&index));
        Ok(index)
    }

    /// Every path whose state the shelf depends on.
    pub(super) fn witnesses(&self) -> impl Iterator<Item = &str> {
        let indexes = self.indexes.iter().filter_map(|cell| cell.get()?.as_ref().ok());
        indexes.flat_map(|index| index.stamps().map(|(path, _)| path))
    }

    pub(super) fn is_complete(&self) -> bool {
        self.indexes.iter().all(|cell| cell.get().is_some_and(Result::is_ok))
    }
}

impl Index {
    /// The present index, which is `old` if nothing has changed.
    fn after(
        old: Option<&Arc<Self>>,
        place: &Arc<Place>,
        kind: Kind,
        reading: Reading,
    ) -> Result<Arc<Self>, Error> {
        match old {
            Some(index) if index.is_current(place) => Ok(Arc::clone(index)),
            stale => Self::scan(place, kind, reading, stale.map(|index| &**index)).map(Arc::new),
        }
    }

    fn scan(
        place: &Arc<Place>,
        kind: Kind,
        reading: Reading,
        previous: Option<&Self>,
    ) -> Result<Self, Error> {
        let Walk { found, witnesses, .. } = Walk::run(place, kind, reading != Reading::OnDemand)?;
        let known: HashMap<_, _> =
            previous.iter().flat_map(|index| index.resources()).map(|old| (&*old.path, old)).collect();
        let load = |candidate: Candidate| {
            let is_stamped = reading != Reading::OnDemand && !Resource::is_opaque(kind, &candidate.path);
            let stamp = is_stamped.then(|| place.stamp(&candidate.path));
            let is_unchanged = |old: &&&Arc<Resource>| {
                old.stamp.zip(stamp).is_some_and(|(then, now)| then.proves_unchanged(now))
            };
            match known.get(candidate.path.as_str()).filter(is_unchanged) {
                Some(old) => Arc::clone(old),
                None => Arc::new(Resource::new(Arc::clone(place), kind, candidate, stamp, reading)),
            }
        };
        let reads_files = kind == Kind::Manifest || reading == Reading::UpFront;
        let resources: Vec<_> = match reads_files && found.len() >= WORTH_THREADS {
            true => found.into_par_iter().map(load).collect(),
            false => found.into_iter().map(load).collect(),
        };
        Ok(Self { names: by_name(resources), witnesses: witnesses.unwrap_or_default() })
    }

    fn stamps(&self) -> impl Iterator<Item = (&str, Stamp)> {
        let files = self.resources().filter_map(|resource| Some((&*resource.path, resource.stamp?)));
        self.witnesses.iter().map(|(path, stamp)| (path.as_str(), *stamp)).chain(files)
    }

    fn is_current(&self, place: &Place) -> bool {
        self.stamps().all(|(path, stamp)| stamp.proves_unchanged(place.stamp(path)))
    }

    #[inline]
    pub(crate) fn get(&self, name: &str) -> &[Arc<Resource>] {
        self.names.get(name).map_or(&[], Namesakes::as_slice)
    }

    /// In no order.
    pub(crate) fn resources(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.names.values().flat_map(Namesakes::as_slice)
    }
}

fn by_name(resources: Vec<Arc<Resource>>) -> HashMap<Box<str>, Namesakes> {
    let mut names = HashMap::with_capacity(resources.len());
    let mut repeated: HashMap<Box<str>, Vec<_>> = HashMap::new();
    for resource in resources {
        if let Some(Namesakes::One(other)) = names.insert(resource.name().into(), Namesakes::One(resource)) {
            repeated.entry(other.name().into()).or_default().push(other);
        }
    }
    for (name, mut all) in repeated {
        all.extend(names.get(&name).into_iter().flat_map(Namesakes::as_slice).cloned());
        all.sort_by(|one, other| (one.version(), &one.path).cmp(&(other.version(), &other.path)));
        names.insert(name, Namesakes::Many(all.into()));
    }
    names
}
