//! Which file each prompt's name, and each tag, stands for.

use std::collections::BTreeMap;
use std::io::{self, Read};

use bailiwick_capsule::BoxError;
use bailiwick_host::tools::Tools;
use bailiwick_manifest::MAX_FILE_SIZE;
use bailiwick_policy::Policy;
use bailiwick_resolve::Kind;
use camino::{Utf8Path, Utf8PathBuf};

use crate::project::Error;
use crate::project::files::{Listing, folders, witnesses};

const BOOT: &str = "boot";

pub(in crate::project) struct Prompt {
    pub(super) name: String,
    pub(super) file: Utf8PathBuf,
}

impl Prompt {
    pub(super) fn is_vue(&self) -> bool {
        self.file.extension() == Some("vue")
    }
}

pub(in crate::project) struct Catalogue {
    /// The ladder's prompts, and what is in a `components/`, which is named by its whole path.
    prompts: BTreeMap<String, Prompt>,
    boots: Vec<Prompt>,
    /// The real path of each folder on the ladder.
    tiers: Vec<Utf8PathBuf>,
    /// The body of each AGENTS.md, farthest first.
    pub(super) prose: Vec<String>,
}

impl Catalogue {
    /// Also gives the paths that it depends on.
    pub(in crate::project) fn read(tools: &Tools) -> Result<(Self, Vec<Utf8PathBuf>), Error> {
        let (ladder, mut paths) = (tools.ladder()?, witnesses(tools, "prompts")?);
        let components = Listing::of(folders(tools, "components")?);
        let named = ladder
            .winners(Kind::Prompt)?
            .into_iter()
            .filter_map(|found| Some((found.name().to_owned(), found.path()?)));
        let parts =
            components.files.into_iter().filter(|file| matches!(file.extension(), Some("vue" | "md")));
        let all = named.chain(parts.map(|file| (file.to_string(), file)));
        let prompts = all.map(|(name, file)| (name.clone(), Prompt { name, file })).collect();

        let boots = ["src/boot.vue", "src/boot.md", "boot.vue", "boot.md"]
            .map(|file| tools.workspace().source().join(file));
        paths.extend(components.folders.into_iter().chain(boots.clone()));
        let boots =
            boots.into_iter().filter(|file| file.exists()).map(|file| Prompt { name: BOOT.to_owned(), file });
        let tiers = ladder.folders().filter_map(|(_, folder)| folder.canonicalize_utf8().ok()).collect();
        let prose = ladder.inheritance()?.prose().into_iter().map(|prose| prose.text).collect();
        Ok((Self { prompts, boots: boots.collect(), tiers, prose }, paths))
    }

    /// All but what is in a `components/`, which may be a web application's.
    pub(super) fn named(&self) -> impl Iterator<Item = &Prompt> {
        self.prompts.values().chain(&self.boots).filter(|prompt| prompt.name != prompt.file)
    }

    pub(in crate::project) fn needs_vue(&self) -> bool {
        self.named().any(Prompt::is_vue)
    }

    pub(super) fn boot(&self) -> Result<Option<&Prompt>, Error> {
        match self.boots.as_slice() {
            [one, other, ..] => {
                Err(Error::in_file(&one.file, format!("{} is a system prompt too; keep one", other.file)))
            }
            boots => Ok(boots.first()),
        }
    }

    pub(super) fn find(&self, name: &str, tools: &Tools) -> Result<&Prompt, Error> {
        let boot = || if name == BOOT { self.boot() } else { Ok(None) };
        if let Some(found) = self.prompts.get(name).map_or_else(boot, |found| Ok(Some(found)))? {
            return Ok(found);
        }
        // This says so if two files claim the name.
        tools.ladder()?.lookup(Kind::Prompt, name)?;
        Err(Error::missing("prompt", name, self.prompts.keys().map(String::as_str), tools))
    }

    /// In a module or in `.agents/`, a plain name means one of its own first.
    pub(super) fn find_from(&self, user: &Prompt, name: &str, tools: &Tools) -> Result<&Prompt, Error> {
        let own = user
            .name
            .split_once(':')
            .and_then(|(namespace, _)| self.prompts.get(&format!("{namespace}:{name}")));
        own.map_or_else(|| self.find(name, tools), Ok)
    }

    pub(super) fn at(&self, real: &Utf8Path) -> Option<&Prompt> {
        let namesakes = self.prompts.values().filter(|prompt| prompt.file.file_name() == real.file_name());
        namesakes
            .chain(self.prompts.values())
            .find(|prompt| prompt.file.canonicalize_utf8().is_ok_and(|file| file == real))
    }

    /// The prompt that `<WorkingPractices>` stands for in `user`: of those whose name or file has its letters, the
    /// nearest on disk.
    pub(super) fn tagged(&self, tag: &str, user: &Utf8Path) -> Option<&Prompt> {
        let is_alike = |name: &str| letters(name).eq(letters(tag));
        let short_name = |prompt: &'_ Prompt| {
            is_alike(
                prompt
                    .name
                    .rsplit("components/")
                    .next()
                    .unwrap_or_default()
                    .trim_end_matches(".vue")
                    .trim_end_matches(".md"),
            )
        };
        let matches = self
            .prompts
            .values()
            .filter(|prompt| short_name(prompt) || prompt.file.file_stem().is_some_and(is_alike));
        let shared_with_user =
            |file: &Utf8Path| file.iter().zip(user).take_while(|(one, other)| one == other).count();
        matches.max_by_key(|prompt| (prompt.file != user, shared_with_user(&prompt.file), short_name(prompt)))
    }

    /// A template is the project's own code, so it needs no grant. A link from it to any other file does.
    pub(super) fn text(&self, prompt: &Prompt, policy: &Policy) -> Result<String, BoxError> {
        let real = prompt.file.canonicalize_utf8()?;
        let is_own = real.extension() == Some("md") && self.tiers.iter().any(|tier| real.starts_with(tier));
        if !real.is_file() || !(is_own || policy.read(&real).is_allowed()) {
            return Err(format!(
                "{} leads to {real}, which the policy does not let the agent read",
                prompt.file
            )
            .into());
        }
        let text = io::read_to_string(std::fs::File::open(real)?.take(MAX_FILE_SIZE as u64 + 1))?;
        if text.len() > MAX_FILE_SIZE {
            return Err("it is over 4 MiB".into());
        }
        Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
    }
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase)
}
