//! Finding the program that a script tool's `run` names.

use bailiwick_manifest::{Code, Tool, Transport};
use camino::{Utf8Path, Utf8PathBuf};

use crate::ladder::{Place, Role};
use crate::{Kind, Resource, Snapshot, Tier};

/// The program of a script tool.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Program {
    /// Its real path.
    pub file: Utf8PathBuf,
    /// The `scripts/` folders that it was looked for in, nearest first. Whoever can write in one can replace it.
    pub searched: Vec<Utf8PathBuf>,
}

impl Snapshot {
    /// The file that a script tool's `run` names, if there is one: beside the tool's file, or else in a `scripts/`.
    ///
    /// The program gets the tool's secrets. So a workspace's tool looks in the agent's folder, the workspace and the
    /// library, and any other only in its own tier or module.
    pub fn program(&self, tool: &Resource) -> Option<Program> {
        let declared = tool.get::<Tool>().ok()?;
        let Transport::Script { code: Code::File(run), .. } = &declared.transport else { return None };
        let real = |file: Utf8PathBuf| file.canonicalize_utf8().ok().filter(|file| file.is_file());
        if let Some(file) = real(tool.path()?.with_file_name(run)) {
            let own = scripts_of(&tool.place).filter(|folder| file.starts_with(folder));
            return Some(Program { file, searched: own.into_iter().collect() });
        }

        let run = Utf8Path::new(run.trim_start_matches("./"));
        let named = [("workspace", Tier::Project), ("../..", Tier::Project), ("account", Tier::Org)];
        let named =
            named.into_iter().find_map(|(start, tier)| Some((run.strip_prefix(start).ok()?, Some(tier))));
        let (run, tier) = named.unwrap_or((run, None));
        let run = run.strip_prefix(Kind::Script.folder()).unwrap_or(run);

        let is_library = |place: &Place| place.rank() == (Tier::Org, 0);
        let places: Vec<_> = match is_of_workspace(&tool.place) {
            true => self.places().filter(|place| is_of_workspace(place) || is_library(place)).collect(),
            false => Vec::new(),
        };
        let own = Some(&*tool.place).filter(|own| places.iter().all(|place| place.rank() != own.rank()));
        let mut searched = Vec::new();
        for place in own.into_iter().chain(places).filter(|place| tier.is_none_or(|tier| place.tier == tier))
        {
            let Some(folder) = scripts_of(place) else { continue };
            if let Some(file) = real(searched.push_mut(folder).join(run)) {
                return Some(Program { file, searched });
            }
        }
        None
    }
}

/// The folder that an agent of another tier brings along is not the workspace's.
fn is_of_workspace(place: &Place) -> bool {
    place.role == Role::Whole && matches!(place.rank(), (Tier::Project, _) | (Tier::Agent, 0 | 2))
}

/// It need not exist, and if it is a link that is not followed.
fn scripts_of(place: &Place) -> Option<Utf8PathBuf> {
    Some(bailiwick_policy::files::real_path(&place.on_disk("")?).join(Kind::Script.folder()))
}
