//! Finding a tool's program: a script's `run`, or an MCP server in `scripts/`.

use bailiwick_manifest::{Code, Tool, Transport};
use camino::{Utf8Path, Utf8PathBuf};

use crate::ladder::{Place, Role};
use crate::{Kind, Resource, Snapshot, Tier};

/// The program of a tool.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Program {
    /// What the tool's file calls it.
    pub written: String,
    /// Its real path.
    pub file: Utf8PathBuf,
    /// The `scripts/` folders that it was looked for in, nearest first. Whoever can write in one can replace it.
    pub searched: Vec<Utf8PathBuf>,
}

impl Snapshot {
    /// The file that a script tool's `run` names, or a word with `scripts/` in an MCP server's command line, if there is
    /// one: beside the tool's file, or else in a `scripts/`.
    ///
    /// The program gets the tool's secrets. So a workspace's tool looks in the agent's folder, the workspace and the
    /// library, and any other only in its own tier or module.
    pub fn program(&self, tool: &Resource) -> Option<Program> {
        let declared = tool.get::<Tool>().ok()?;
        match &declared.transport {
            Transport::Script { code: Code::File(run), .. } => self.find_program(tool, run),
            Transport::McpCommand { command, args, .. } => {
                let mut words = [command].into_iter().chain(args).filter(|word| word.contains("scripts/"));
                words.find_map(|word| self.find_program(tool, word))
            }
            _ => None,
        }
    }

    fn find_program(&self, tool: &Resource, written: &str) -> Option<Program> {
        let found = |file, searched| Some(Program { written: written.to_owned(), file, searched });
        let real = |file: Utf8PathBuf| file.canonicalize_utf8().ok().filter(|file| file.is_file());
        if let Some(file) = real(tool.path()?.with_file_name(written)) {
            let own = scripts_of(&tool.place).filter(|folder| file.starts_with(folder));
            return found(file, own.into_iter().collect());
        }

        let run = Utf8Path::new(written.trim_start_matches("./"));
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
                return found(file, searched);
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
