//! Finding files by name and by content.

use std::io::{self, BufRead};

use bailiwick_capsule::BoxError;
use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;
use serde_json::json;

use super::process::{Place, Ran, next_record, operand};
use super::{Builtin, PAGE};

const LONGEST_RECORD: usize = 8 << 10;
const LONGEST_MATCH: usize = 400;
const MOST_NAMES: usize = 1000;
const MOST_MATCHES: usize = 200;
const SKIPS: &str = "It does not enter `.git` or `node_modules` unless `path` names them.";

#[derive(Deserialize)]
struct List {
    #[serde(default)]
    path: String,
    glob: Option<String>,
    depth: Option<u16>,
}

#[derive(Deserialize)]
struct Search {
    pattern: String,
    #[serde(default)]
    path: String,
    glob: Option<String>,
    #[serde(default)]
    ignore_case: bool,
}

pub(super) fn list() -> Builtin {
    let description =
        format!("List a folder, or with `glob` find files beneath it. Folders end in `/`. {SKIPS}");
    let properties = json!({
        "path": { "type": "string", "description": "The working folder by default" },
        "glob": { "type": "string", "description": "Such as `*.md` (at any depth) or `src/**/*.{ts,js}`" },
        "depth": { "type": "integer", "minimum": 1, "description": "1 by default, or all with `glob`" },
    });
    Builtin::new("read.list", &description, (&[], properties), find)
}

pub(super) fn search() -> Builtin {
    let description = format!("Find the lines that match a regular expression, as `path:line:text`. {SKIPS}");
    let properties = json!({
        "pattern": { "type": "string", "minLength": 1, "description": "In Perl's syntax" },
        "path": { "type": "string", "description": "A file or a folder; the working folder by default" },
        "glob": { "type": "string", "description": "Only in these files, such as `*.rs`" },
        "ignore_case": { "type": "boolean" },
    });
    Builtin::new("read.search", &description, (&["pattern"], properties), grep)
}

fn find(place: &Place<'_>, List { path, glob, depth }: List) -> Result<String, BoxError> {
    let (filter, folder) = (Filter::new(glob.as_deref())?, operand(&path) + "/");
    let depth = depth.unwrap_or(if filter.0.is_some() { u16::MAX } else { 1 }).to_string();
    let walk = ["-L", &folder, "-mindepth", "1", "-maxdepth", &depth, "-printf", "%Y%P\\0"];
    let prune = ["(", "-name", ".git", "-o", "-name", "node_modules", ")", "-prune"];
    let entry = |record: &str| {
        let (kind, name) = record.split_at_checked(1)?;
        filter.passes(&folder, name).then(|| format!("{name}{}", if kind == "d" { "/" } else { "" }))
    };
    let arguments = [&walk[..], &prune].concat();
    let mut ran = place.run("find", &arguments, &[], |output| Found::gather(output, 0, MOST_NAMES, entry))?;
    ran.read.lines.sort();
    Found::report(place, &path, ran)
}

fn grep(place: &Place<'_>, Search { pattern, path, glob, ignore_case }: Search) -> Result<String, BoxError> {
    let (filter, start) = (Filter::new(glob.as_deref())?, operand(&path));
    // `-a`, as grep takes a line that is not UTF-8 for a binary file's. `$` must match before a CR too.
    let pattern = format!("(*ANYCRLF)(?m){pattern}");
    let mut arguments = vec!["-RnHaPZ", "--devices=skip", "-e", &pattern];
    arguments.extend(ignore_case.then_some("-i"));
    let skipped =
        [".git", "node_modules"].into_iter().filter(|name| !start.split('/').any(|part| part == *name));
    arguments.extend(skipped.flat_map(|name| ["--exclude-dir", name]).chain([start.as_str()]));
    let hit = |record: &str| {
        let (file, line) = record.split_once('\0')?;
        let inner = file.strip_prefix(&start).filter(|inner| !inner.is_empty()).unwrap_or(file);
        let (file, line) = (file.strip_prefix("./").unwrap_or(file), line.trim_end_matches('\r'));
        let is_text =
            !line.contains(|letter: char| letter.is_ascii_control() && !"\t\r\x0c\x1b".contains(letter));
        (is_text && filter.passes(&start, inner.trim_start_matches('/')))
            .then(|| format!("{file}:{line:.LONGEST_MATCH$}"))
    };
    let ran = place.run("grep", &arguments, &[], |output| Found::gather(output, b'\n', MOST_MATCHES, hit))?;
    Found::report(place, &path, ran)
}

/// A glob, which without a `/` matches a name at any depth.
struct Filter(Option<GlobMatcher>);

impl Filter {
    fn new(glob: Option<&str>) -> Result<Self, globset::Error> {
        let compile = |glob: &str| {
            let glob = if glob.contains('/') {
                glob.trim_start_matches("./").to_owned()
            } else {
                format!("**/{glob}")
            };
            GlobBuilder::new(&glob).literal_separator(true).build().map(|glob| glob.compile_matcher())
        };
        glob.filter(|glob| !glob.is_empty()).map(compile).transpose().map(Self)
    }

    /// Models write a glob from the folder that is searched, or from the working folder.
    fn passes(&self, folder: &str, inner: &str) -> bool {
        let whole = || format!("{}/{inner}", folder.trim_start_matches("./").trim_end_matches('/'));
        self.0.as_ref().is_none_or(|glob| glob.is_match(inner) || glob.is_match(whole()))
    }
}

struct Found {
    lines: Vec<String>,
    has_more: bool,
}

impl Found {
    fn gather(
        output: &mut dyn BufRead,
        end: u8,
        most: usize,
        line: impl Fn(&str) -> Option<String>,
    ) -> io::Result<Self> {
        let (mut lines, mut bytes) = (Vec::new(), 0);
        while let Some((record, _)) = next_record(output, end, LONGEST_RECORD)? {
            let Some(line) = line(&String::from_utf8_lossy(&record)) else { continue };
            bytes += line.len();
            if lines.len() == most || bytes > PAGE {
                return Ok(Self { lines, has_more: true });
            }
            lines.push(line);
        }
        Ok(Self { lines, has_more: false })
    }

    /// `grep` fails in silence where nothing matches, and both programs go on past a file that they cannot open.
    fn report(place: &Place<'_>, path: &str, ran: Ran<Self>) -> Result<String, BoxError> {
        let Self { mut lines, has_more } = ran.read;
        // `workspace/` leads back to the agent's own folder, and a link may lead to what is hidden.
        let beneath = format!("{}/", operand(path).trim_end_matches('/'));
        let is_inner = |line: &str| {
            line.split_once(&beneath)
                .is_some_and(|(_, rest)| !rest.trim_start_matches('/').starts_with([':', '’', '\'']))
        };
        let is_noise =
            |line: &&str| line.contains(" loop") || (line.contains("No such file") && is_inner(line));
        let complaint = ran
            .complaint
            .map(|all| all.lines().filter(|line| !is_noise(line)).collect::<Vec<_>>().join("\n"));
        let complaint = complaint.filter(|complaint| !complaint.is_empty());
        if lines.is_empty() {
            return place.explained(path, Ran { read: "(nothing found)".to_owned(), complaint });
        }
        lines.extend(has_more.then(|| "(there is more: narrow the search)".to_owned()));
        lines.extend(complaint.map(|complaint| format!("(not all could be read: {complaint})")));
        Ok(lines.join("\n"))
    }
}
