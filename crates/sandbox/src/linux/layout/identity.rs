//! What git needs of the user's settings in order to commit as it does outside: who they are, and what they ignore.
//!
//! The private home gets copies of git's global files that hold those lines alone. The rest may name credentials.
//! Includes are copied with their conditions, which git then weighs itself.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use bailiwick_policy::Access;

use super::{Planner, Trail, read_small};

/// As section and name.
const CARRIED: &[(&str, &str)] = &[
    ("user", "name"),
    ("user", "email"),
    ("author", "name"),
    ("author", "email"),
    ("committer", "name"),
    ("committer", "email"),
    ("core", "autocrlf"),
    ("init", "defaultbranch"),
];

pub(super) const GLOBAL: &str = ".gitconfig";

/// Bounds includes that go round in a circle.
const MOST_FILES: usize = 32;

struct Copier<'a> {
    planner: &'a Planner<'a>,
    home: &'a Path,
    /// The copies, by their names in the private home.
    copies: Vec<(PathBuf, String)>,
    room: usize,
}

impl Planner<'_> {
    /// The files to put in the private home; none if the user has no such settings.
    pub(super) fn git_identity(&self, home: &Path) -> Vec<(PathBuf, String)> {
        let variable = |name: &str| {
            let value = self.sandbox.host_variables.0.get(OsStr::new(name));
            value.map(PathBuf::from).filter(|path| path.is_absolute())
        };
        let folder = variable("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("git");
        let files = match variable("GIT_CONFIG_GLOBAL") {
            Some(only) => vec![only],
            None => vec![folder.join("config"), home.join(GLOBAL)],
        };

        let mut copier = Copier { planner: self, home, copies: Vec::new(), room: MOST_FILES };
        let ignored = copier.ignore_list(&folder.join("ignore")).map(|line| format!("[core]\n{line}"));
        let settings = files.iter().filter_map(|file| copier.settings(file));
        let global: String = ignored.into_iter().chain(settings).collect();
        if !global.is_empty() {
            // The copies are made afresh at each start. In a kept home, this file is then the command's own.
            copier.copies.extend([(copy_name(0).into(), global), (GLOBAL.into(), include_line())]);
        }
        copier.copies
    }
}

impl Copier<'_> {
    /// A file that a rule restricts stays out. So does one that a command could have made lead anywhere.
    fn read(&mut self, file: &Path) -> Option<String> {
        self.room = self.room.checked_sub(1)?;
        let (policy, trail) = (self.planner.policy, Trail::of_existing(file)?);
        let mut names = trail.links.iter().map(|(name, _)| name).chain([&trail.end]);
        let is_barred =
            |name| policy.restriction(Access::Read, name).is_some() || policy.write(name).is_allowed();
        if names.any(is_barred) { None } else { read_small(&trail.end) }
    }

    /// Gives the path of the copy, as a setting names it.
    fn keep(&mut self, text: String) -> String {
        let name = copy_name(self.copies.len() + 1);
        self.copies.push((name.as_str().into(), text));
        format!("~/{name}")
    }

    fn ignore_list(&mut self, file: &Path) -> Option<String> {
        let list = self.read(file)?;
        Some(format!("excludesFile = {}\n", self.keep(list)))
    }

    /// The lines of a settings file that are carried, each under its section's header.
    fn settings(&mut self, file: &Path) -> Option<String> {
        let text = self.read(file)?;
        let (mut kept, mut header) = (String::new(), "");
        for line in whole_lines(&text) {
            let (own_header, setting) = split_header(line);
            header = own_header.unwrap_or(header);
            if let Some(setting) = self.carry(header, setting, file) {
                // The home is another inside, and a repository is where it was.
                let header = header.replace(":~/", &format!(":{}/", self.home.display()));
                kept += &format!("{header}\n{setting}");
            }
        }
        Some(kept).filter(|kept| !kept.is_empty())
    }

    fn carry(&mut self, header: &str, setting: &str, file: &Path) -> Option<String> {
        let section = header.trim_matches(['[', ']']).to_lowercase();
        let (name, value) = setting.split_once('=')?;
        let named_file = || {
            let path = value.split(['#', ';']).next().unwrap_or_default().trim().trim_matches('"');
            path.strip_prefix("~/").map_or_else(|| file.with_file_name(path), |rest| self.home.join(rest))
        };
        match (section.as_str(), name.trim().to_lowercase().as_str()) {
            key if CARRIED.contains(&key) => Some(format!("{setting}\n")),
            ("core", "excludesfile") => self.ignore_list(&named_file()),
            // A condition on a remote's address could hold a password.
            _ if section.contains("://") && section.contains('@') => None,
            (section, "path") if section == "include" || section.starts_with("includeif ") => {
                let included = self.settings(&named_file())?;
                Some(format!("path = {}\n", self.keep(included)))
            }
            _ => None,
        }
    }
}

fn copy_name(number: usize) -> String {
    format!("{GLOBAL}.host-{number}")
}

fn include_line() -> String {
    format!("[include]\npath = ~/{}\n", copy_name(0))
}

/// Whether the file of this name in a kept home is the settings that an earlier start put there, unchanged.
pub(in crate::platform) fn is_made_for_git(name: &Path, file: &Path) -> bool {
    name == GLOBAL && read_small(file) == Some(include_line())
}

/// The copies that an earlier start may have left in a kept home.
pub(in crate::platform) fn earlier_copies() -> impl Iterator<Item = String> {
    (0..=MOST_FILES).map(copy_name)
}

/// The lines that are neither continued nor continuations.
fn whole_lines(text: &str) -> impl Iterator<Item = &str> {
    let mut continues = false;
    text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(move |line| {
        let is_continuation = std::mem::replace(&mut continues, line.ends_with('\\'));
        !is_continuation && !continues
    })
}

/// A setting may follow its section's header on one line.
fn split_header(line: &str) -> (Option<&str>, &str) {
    let header = line.split_inclusive(']').next().filter(|_| line.starts_with('['));
    (header, header.and_then(|header| line.strip_prefix(header)).unwrap_or(line).trim())
}
