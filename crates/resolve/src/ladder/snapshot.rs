//! From tiers to a row of shelves.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use camino::Utf8PathBuf;
use foldhash::HashMap;

use super::place::{Place, Role};
use super::resource::Resource;
use super::shelf::{Earlier, Reading, Shelf};
use crate::deployed::{AXON_CONFIG, Apart};
use crate::source::Stamp;
use crate::{Error, Kind, Tier, Tiers, system};

/// The ladder as it stood. Cloning is cheap, and any number of threads can read one without a lock.
#[derive(Clone)]
pub struct Snapshot {
    /// What a lookup searches, nearest first.
    pub(super) shelves: Arc<[Arc<Shelf>]>,
    common: Arc<Common>,
}

/// What is the same for every agent's ladder.
struct Common {
    tiers: Tiers,
    plain: Vec<Arc<Shelf>>,
    /// `.agents/` and its modules.
    shared: Vec<Arc<Shelf>>,
    enclosing: Vec<Arc<Shelf>>,
    /// Each agent's own folder, by its name in messages.
    own: OnceLock<HashMap<String, Arc<Shelf>>>,
    apart: OnceLock<Result<Option<Apart>, Error>>,
    reading: Reading,
    lineage: Lineage,
}

/// What a snapshot and those that renew it have read of each place.
#[derive(Clone, Default)]
struct Lineage(Arc<Mutex<HashMap<Identity, Earlier>>>);

/// Two places with one identity hold the same files.
type Identity = (String, [Option<Utf8PathBuf>; 2], (Tier, u8), Role);

fn identity(place: &Place) -> Identity {
    let folders = [place.on_disk(""), place.source.folder().map(Into::into)];
    (place.describe(""), folders, place.rank(), place.role.clone())
}

impl Lineage {
    fn shelve(&self, place: Place, reading: Reading) -> Arc<Shelf> {
        let places = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier =
            (reading == Reading::Stamped).then(|| places().entry(identity(&place)).or_default().clone());
        Arc::new(Shelf::on_demand(place, earlier))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.places().map(|place| (place.tier, place.describe("")))).finish()
    }
}

impl Snapshot {
    /// A snapshot for one job. It reads each kind and each file when that is first asked for, and never again, so
    /// a job pays only for what it touches. A [`Resolver`](crate::Resolver)'s snapshots read everything at once.
    ///
    /// # Errors
    /// If a `modules/` folder cannot be listed, or a tier cannot be [settled](Tiers::settled).
    pub fn open(tiers: &Tiers) -> Result<Self, Error> {
        Self::build(tiers, Reading::OnDemand, None)
    }

    /// As [`open`](Self::open), for the next part of a long job. What any snapshot that came from this one by renewal
    /// has listed or parsed is taken over, once its stamps show that it has not changed.
    pub fn renew(&self, tiers: &Tiers) -> Result<Self, Error> {
        Self::build(tiers, Reading::Stamped, Some(self))
    }

    pub(crate) fn build(tiers: &Tiers, reading: Reading, previous: Option<&Self>) -> Result<Self, Error> {
        let tiers = tiers.settled()?;
        let lineage = previous.map(|previous| previous.common.lineage.clone()).unwrap_or_default();
        let known: HashMap<_, _> = previous
            .iter()
            .filter(|_| reading == Reading::UpFront)
            .flat_map(|old| old.every_shelf())
            .map(|old| (identity(&old.place), old))
            .collect();
        let shelve = |place: Place| match reading {
            Reading::OnDemand | Reading::Stamped => lineage.shelve(place, reading),
            Reading::UpFront => {
                let previous = known.get(&identity(&place));
                Arc::new(Shelf::up_front(place, previous.map(|shelf| &***shelf)))
            }
        };
        let mut shelves: Vec<_> = tier_places(&tiers).into_iter().map(shelve).collect();
        shelves.extend(module_places(&tiers, &shelves)?.into_iter().map(shelve));
        shelves.sort_by_cached_key(|shelf| (shelf.place.rank(), shelf.place.describe("")));
        let (shared, plain): (Vec<_>, Vec<_>) =
            shelves.into_iter().partition(|shelf| shelf.place.tier == Tier::Shared);
        let enclosing = enclosing_places(&tiers).map(shelve).collect();
        let common = Common {
            tiers,
            plain,
            shared,
            enclosing,
            own: OnceLock::new(),
            apart: OnceLock::new(),
            reading,
            lineage: lineage.clone(),
        };
        if reading == Reading::UpFront {
            common.own.get_or_init(|| common.own_shelves(shelve));
        }
        Ok(Self { shelves: common.plain.as_slice().into(), common: Arc::new(common) })
    }

    /// Where the tiers are, each at the revision that this snapshot reads.
    pub fn tiers(&self) -> &Tiers {
        &self.common.tiers
    }

    /// The workspace's source, if it lies apart from its data.
    ///
    /// # Errors
    /// If it cannot be listed.
    pub fn apart(&self) -> Result<Option<Apart>, Error> {
        self.common.apart.get_or_init(|| Apart::of(self.tiers())).clone()
    }

    /// The same ladder with `.agents/` on it, as an agent that opts in has it.
    #[must_use]
    pub fn with_shared(&self) -> Self {
        let others = self.shelves.iter().filter(|shelf| shelf.place.tier != Tier::Shared);
        self.with_shelves(others.chain(&self.common.shared))
    }

    /// The ladder of one agent: its own folder first, and `.agents/` if it opts in.
    ///
    /// # Errors
    /// If the agent's file has errors.
    pub fn ladder_of(&self, agent: &Resource) -> Result<Self, Error> {
        let opts_in = agent.get::<bailiwick_manifest::Agent>()?.workspace;
        let Common { own, reading, lineage, .. } = &*self.common;
        let own = own.get_or_init(|| self.common.own_shelves(|place| lineage.shelve(place, *reading)));
        let own = self.common.own_places(agent).into_iter().filter_map(|place| own.get(&place.describe("")));
        Ok(self
            .with_shelves(own.chain(&self.common.plain).chain(self.common.shared.iter().filter(|_| opts_in))))
    }

    fn with_shelves<'a>(&self, shelves: impl Iterator<Item = &'a Arc<Shelf>>) -> Self {
        let mut shelves: Vec<_> = shelves.cloned().collect();
        shelves.sort_by_key(|shelf| shelf.place.rank());
        Self { shelves: shelves.into(), common: Arc::clone(&self.common) }
    }

    /// The AGENTS.md or the ceiling of each tier, and then of each workspace or account further up. Nearest first.
    pub(crate) fn accumulated(&self, kind: Kind) -> Result<Vec<&Arc<Resource>>, Error> {
        let mut all = Vec::new();
        for shelf in self.shelves.iter().chain(&self.common.enclosing) {
            let mut here: Vec<_> = shelf.index(kind)?.resources().collect();
            here.sort_by_key(|resource| resource.name());
            all.append(&mut here);
        }
        Ok(all)
    }

    /// The folders of the ladder that are on disk, nearest first. They need not exist.
    pub fn folders(&self) -> impl Iterator<Item = (Tier, Utf8PathBuf)> {
        self.places().filter_map(|place| Some((place.tier, place.on_disk("")?)))
    }

    /// Nearest first.
    pub(crate) fn places(&self) -> impl Iterator<Item = &Place> {
        self.shelves.iter().map(|shelf| &*shelf.place)
    }

    fn every_shelf(&self) -> impl Iterator<Item = &Arc<Shelf>> {
        let Common { plain, shared, enclosing, own, .. } = &*self.common;
        plain.iter().chain(shared).chain(enclosing).chain(own.get().into_iter().flat_map(HashMap::values))
    }

    /// Every place, and every path in it whose state the snapshot depends on.
    pub(crate) fn witnesses(&self) -> impl Iterator<Item = (&Place, &str)> {
        self.every_shelf()
            .flat_map(|shelf| std::iter::once("").chain(shelf.witnesses()).map(|path| (&*shelf.place, path)))
    }

    /// Whether every folder could be listed.
    pub(crate) fn is_complete(&self) -> bool {
        self.every_shelf().all(|shelf| shelf.is_complete())
    }
}

impl Common {
    /// An agent from another tier works in the workspace's `agents/<name>/`, so that what it learns stays there.
    fn own_places(&self, agent: &Resource) -> Vec<Place> {
        let Some(folder) = agent.own_folder() else { return Vec::new() };
        let project = self.plain.iter().map(|shelf| &shelf.place).find(|place| place.tier == Tier::Project);
        let holders = project.filter(|_| agent.tier() != Tier::Project).into_iter().chain([&agent.place]);
        holders
            .map(|holder| {
                holder.beneath(folder, Tier::Agent, u8::from(holder.tier != Tier::Project), Role::Whole)
            })
            .collect()
    }

    fn own_shelves(&self, shelve: impl Fn(Place) -> Arc<Shelf>) -> HashMap<String, Arc<Shelf>> {
        let agents = self
            .plain
            .iter()
            .filter_map(|shelf| shelf.index(Kind::Agent).ok())
            .flat_map(|index| index.resources());
        agents
            .flat_map(|agent| self.own_places(agent))
            .map(|place| (place.describe(""), shelve(place)))
            .collect()
    }
}

fn tier_places(tiers: &Tiers) -> Vec<Place> {
    let mut places = vec![Place { order: 1, ..Place::new(Arc::new(system::source()), Tier::System) }];
    for (tier, source) in &tiers.sources {
        let place = Place::new(Arc::clone(source), *tier);
        match tier {
            Tier::Biome => places.push(Place { role: module_role(source.name()), ..place }),
            Tier::Org => {
                let is_also_project =
                    source.folder().is_some_and(|folder| tiers.folder(Tier::Project) == Some(folder));
                places.push(place.beneath("library", Tier::Org, 0, Role::Whole));
                places.extend((!is_also_project).then_some(Place { order: 1, ..place }));
            }
            Tier::Project if place.stamp(AXON_CONFIG) != Stamp::Absent => {
                places.extend([place.beneath("src", Tier::Agent, 2, Role::Whole), place]);
            }
            _ => places.push(place),
        }
    }
    places
}

fn module_places(tiers: &Tiers, holders: &[Arc<Shelf>]) -> Result<Vec<Place>, Error> {
    let is_biome_given = tiers.sources.iter().any(|(tier, _)| *tier == Tier::Biome);
    let mut places = Vec::new();
    for holder in holders {
        let (tier, order) = match holder.place.tier {
            tier @ (Tier::Org | Tier::Shared) => (tier, 2),
            _ if is_biome_given => continue,
            _ => (Tier::Biome, 0),
        };
        let modules = holder.index(Kind::Module)?.resources();
        places.extend(
            modules.map(|module| holder.place.beneath(&module.path, tier, order, module_role(module.name()))),
        );
    }
    Ok(places)
}

/// The module `@scope/github` is known as `github`.
fn module_role(name: &str) -> Role {
    Role::Module(name.trim_end_matches('/').rsplit('/').next().unwrap_or(name).to_owned())
}

fn enclosing_places(tiers: &Tiers) -> impl Iterator<Item = Place> {
    tiers.enclosing.iter().flat_map(|outer| {
        let top = Place::new(Arc::clone(&outer.source), Tier::Org);
        let is_account = outer.root != outer.folder;
        let folders = [Some(""), is_account.then_some("library")].into_iter().flatten();
        folders.map(move |folder| top.beneath(folder, Tier::Org, 3, Role::Enclosing(outer.root.clone())))
    })
}
