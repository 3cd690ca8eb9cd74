//! Which files of a folder are resources, and what each is called. All that differs between kinds is here.

use super::place::{Place, Role, join};
use crate::source::{Entry, Stamp};
use crate::{Error, Kind, Tier};

/// A file that is a resource.
pub(super) struct Candidate {
    pub(super) name: String,
    pub(super) path: String,
    /// Whether it gives way to another file of the same name in the same place.
    pub(super) yields: bool,
}

/// One walk over a place, for one kind.
pub(super) struct Walk<'a> {
    place: &'a Place,
    pub(super) found: Vec<Candidate>,
    /// The folders listed and the files looked for: if none has changed, neither has `found`.
    pub(super) witnesses: Option<Vec<(String, Stamp)>>,
}

impl<'a> Walk<'a> {
    pub(super) fn run(place: &'a Place, kind: Kind, keeps_witnesses: bool) -> Result<Self, Error> {
        let mut walk = Self { place, found: Vec::new(), witnesses: keeps_witnesses.then(Vec::new) };
        if place.offers(kind) {
            folders(place, kind).iter().try_for_each(|folder| walk.folder(kind, folder))?;
            if let Some(namespace) = place.namespace() {
                walk.found.iter_mut().for_each(|candidate| add_namespace(place, namespace, kind, candidate));
            }
        }
        Ok(walk)
    }

    fn folder(&mut self, kind: Kind, folder: &str) -> Result<(), Error> {
        match kind {
            Kind::Manifest => self.tree(folder, true, false, |path| {
                let stem = stem(path.rsplit('/').next()?, &["yaml", "yml"])?;
                Some(stem.strip_suffix(".workspace").unwrap_or(stem))
            }),
            Kind::Agent => self.flat(folder, &["agent.md", "AGENT.md"], &[]),
            Kind::Skill => self.flat(folder, &["SKILL.md", "skill.md"], &["md"]),
            Kind::Tool => {
                self.flat(folder, &["tool.md", "TOOL.md"], &[&["md"], &Kind::CODE_EXTENSIONS[..]].concat())
            }
            Kind::Flow | Kind::Eval => self.flat(folder, &[], &["md"]),
            Kind::DeliverableSpec => {
                self.tree(folder, true, false, |path| stem(path, &["json"])?.split('@').next())
            }
            Kind::Template => self.templates(folder),
            Kind::Prompt => self.tree(folder, true, false, |path| stem(path, &["md", "vue"])),
            Kind::Script => {
                self.tree(folder, true, false, |path| stem(path, &Kind::CODE_EXTENSIONS).or(Some(path)))
            }
            Kind::Module => self.modules(folder),
            Kind::Knowledge => self.tree(folder, true, false, |path| Some(path)),
            // Agents write here, and a link of theirs must not make the host read for them.
            Kind::Memory => self.tree(folder, false, false, |path| Some(path)),
            Kind::AgentsMd => self.named(&["AGENTS.md"]),
            Kind::Policy => self.named(&["policy.yaml", "policy.yml", "policy.json"]),
        }
    }

    fn list(&mut self, folder: &str) -> Result<Vec<Entry>, Error> {
        if let Some(witnesses) = &mut self.witnesses {
            witnesses.push((folder.to_owned(), self.place.stamp(folder)));
        }
        let mut entries = self.place.list(folder)?;
        entries.retain(|entry| !entry.name.starts_with('.') && !entry.name.ends_with('~'));
        entries.retain(|entry| !matches!(entry.name.as_str(), "node_modules" | "__pycache__"));
        Ok(entries)
    }

    /// A file that exists is a resource, and its own witness.
    fn exists(&mut self, path: &str) -> bool {
        let is_absent = self.place.stamp(path) == Stamp::Absent;
        if let (Some(witnesses), true) = (&mut self.witnesses, is_absent) {
            witnesses.push((path.to_owned(), Stamp::Absent));
        }
        !is_absent
    }

    fn add(&mut self, name: &str, path: String, yields: bool) {
        self.found.push(Candidate { name: name.to_owned(), path, yields });
    }

    fn named(&mut self, files: &[&str]) -> Result<(), Error> {
        for file in files {
            if self.exists(file) {
                self.add(file, (*file).to_owned(), false);
            }
        }
        Ok(())
    }

    /// Folders that hold one of `markers`, and files with one of `extensions`.
    fn flat(&mut self, folder: &str, markers: &[&str], extensions: &[&str]) -> Result<(), Error> {
        for Entry { name, is_folder, .. } in self.list(folder)? {
            let path = join(folder, &name);
            if is_folder {
                let file = markers.iter().map(|marker| join(&path, marker)).find(|file| self.exists(file));
                file.into_iter().for_each(|file| self.add(&name, file, false));
            } else if let Some(stem) = stem(&name, extensions).filter(|stem| !is_aside(stem)) {
                // Code beside a tool file of the same name is that tool's program.
                self.add(stem, path, !name.ends_with(".md"));
            }
        }
        Ok(())
    }

    /// Every file beneath `top` that `name_of` names, given its path from there.
    fn tree(
        &mut self,
        top: &str,
        follows_links: bool,
        yields: bool,
        name_of: fn(&str) -> Option<&str>,
    ) -> Result<(), Error> {
        let mut pending = vec![(String::new(), false)];
        while let Some((folder, is_behind_link)) = pending.pop() {
            for Entry { name, is_folder, is_link } in self.list(&join(top, &folder))? {
                let path = if folder.is_empty() { name } else { join(&folder, &name) };
                // Following one linked folder on a path, and no second, ends every cycle.
                if is_link && (!follows_links || (is_folder && is_behind_link)) {
                    continue;
                }
                if is_folder {
                    pending.push((path, is_behind_link || is_link));
                } else if let Some(name) = name_of(&path) {
                    self.add(name, join(top, &path), yields);
                }
            }
        }
        Ok(())
    }

    fn templates(&mut self, folder: &str) -> Result<(), Error> {
        self.tree(folder, true, false, |path| stem(path, &["hbs"]))?;
        for skill in self.list("skills")?.into_iter().filter(|entry| entry.is_folder) {
            self.tree(&format!("skills/{}/{folder}", skill.name), true, true, |path| stem(path, &["hbs"]))?;
        }
        Ok(())
    }

    /// `modules/<name>/` and `modules/@scope/<name>/`.
    fn modules(&mut self, folder: &str) -> Result<(), Error> {
        for entry in self.list(folder)?.into_iter().filter(|entry| entry.is_folder) {
            let names = match entry.name.starts_with('@') {
                true => {
                    let inner =
                        self.list(&join(folder, &entry.name))?.into_iter().filter(|inner| inner.is_folder);
                    inner.map(|inner| join(&entry.name, &inner.name)).collect()
                }
                false => vec![entry.name],
            };
            names.iter().for_each(|name| self.add(name, join(folder, name), false));
        }
        Ok(())
    }
}

fn folders(place: &Place, kind: Kind) -> Vec<String> {
    let usual = kind.folder().to_owned();
    match (kind, &place.role) {
        (Kind::Manifest, _) => vec![usual, "workspace-manifests".to_owned()],
        (Kind::Knowledge, _) if place.tier == Tier::Shared => vec![join("data", &usual)],
        (Kind::Tool | Kind::Prompt | Kind::Script, Role::Module(_)) => vec![join("src", &usual), usual],
        _ => vec![usual],
    }
}

fn add_namespace(place: &Place, namespace: &str, kind: Kind, Candidate { name, path, .. }: &mut Candidate) {
    let is_shared = place.tier == Tier::Shared;
    let separator = match kind {
        Kind::Tool if is_shared || !path.ends_with(".md") => '.',
        Kind::Prompt | Kind::Script => ':',
        Kind::Knowledge if is_shared => ':',
        _ => return,
    };
    *name = format!("{namespace}{separator}{name}");
}

fn stem<'n>(name: &'n str, extensions: &[&str]) -> Option<&'n str> {
    let (stem, extension) = name.rsplit_once('.')?;
    extensions.contains(&extension).then_some(stem)
}

/// Notes, tests and type declarations lie among resources without being any.
fn is_aside(stem: &str) -> bool {
    stem.eq_ignore_ascii_case("readme")
        || [".d", ".test", ".spec", "_test"].iter().any(|end| stem.ends_with(end))
}
