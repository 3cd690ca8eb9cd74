//! The YAML between two `---` lines, taken apart key by key.

use std::ops::Range;

use serde::de::DeserializeOwned;

use crate::diagnostic::{Problem, nearest};
use crate::origin::{Located, Origin, Setting};
use crate::reader::Reader;
use crate::yaml::{self, Entry, Node, Value};

/// Headings whose keys count as top-level.
const GROUPS: [&str; 4] = ["governance", "guardrail", "observability", "evaluation"];
/// Keys that take something away, so that dropping a misspelt one would give it back.
const RESTRICTING: [&str; 6] = ["policy", "budget", "network", "tools", "disallowedTools", "permissionMode"];
/// Restrictions of other products.
const UNENFORCED: [&str; 3] = ["limits", "hooks", "approvers"];

/// A file's frontmatter as it was written.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Frontmatter {
    /// The start of the file.
    pub origin: Origin,
    /// Every key, unknown ones included.
    pub settings: Vec<Setting>,
    /// Keys that ask for a restriction which Bailiwick does not enforce. A host must not run what has one.
    pub unenforced: Vec<Located<String>>,
}

impl Frontmatter {
    /// Where a key is written, or else the start of the file.
    pub fn origin_of(&self, key: &str) -> &Origin {
        self.settings
            .iter()
            .find(|setting| setting.key == key)
            .map_or(&self.origin, |setting| &setting.origin)
    }
}

/// How much of a format is taken on trust.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Manner {
    /// The format can restrict an agent.
    Strict,
    /// A skill restricts nothing, and is often written for other products.
    Lenient,
}

pub(super) struct Front<'r> {
    pub(super) reader: &'r mut Reader,
    manner: Manner,
    entries: Vec<Entry>,
    /// The keys that the format has asked for.
    known: Vec<&'static str>,
    pub(super) body_at: usize,
}

impl<'r> Front<'r> {
    pub(super) fn read(reader: &'r mut Reader, manner: Manner) -> Option<Self> {
        let start = reader.start.clone();
        let (block, body_at) = reader.accept(0, split(start.text()))?;
        let root = parse(reader, start.text(), block, manner)?;
        let mut entries = Vec::new();
        for entry in reader.entries(&root) {
            match entry.node.as_map().filter(|_| GROUPS.contains(&entry.key.as_str())) {
                Some(grouped) => entries.extend_from_slice(grouped),
                None => entries.push(entry.clone()),
            }
        }
        let mut seen = std::collections::HashSet::new();
        for Entry { key, at, .. } in entries.iter().filter(|entry| !seen.insert(&entry.key)) {
            reader.error(
                *at,
                Problem::new("duplicate-key", format!("`{key}` is given twice"), "keep one of them"),
            );
        }
        Some(Self { reader, manner, entries, known: Vec::new(), body_at })
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.entries.iter().any(|entry| entry.key == key && !entry.node.is_null())
    }

    /// A key's value, even an empty one.
    pub(super) fn mentioned(&mut self, key: &'static str) -> Option<Node> {
        self.known.push(key);
        self.entries.iter().find(|entry| entry.key == key).map(|entry| entry.node.clone())
    }

    pub(super) fn node(&mut self, key: &'static str) -> Option<Node> {
        self.mentioned(key).filter(|node| !node.is_null())
    }

    pub(super) fn take<T: DeserializeOwned>(&mut self, key: &'static str) -> Option<T> {
        self.with(key, Reader::decode)
    }

    pub(super) fn with<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(&mut Reader, &Node) -> Option<T>,
    ) -> Option<T> {
        self.node(key).and_then(|node| read(self.reader, &node))
    }

    /// A key whose text `parse` reads.
    pub(super) fn parsed<T>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, Problem>,
    ) -> Option<T> {
        self.with(key, |reader, node| {
            let text: String = reader.decode(node)?;
            reader.accept(node.at, parse(&text))
        })
    }

    /// `description`, which is text even where YAML sees a list in `[draft]`.
    pub(super) fn description(&mut self) -> Option<String> {
        let node = self.node("description")?;
        let at = self.entries.iter().find(|entry| entry.key == "description")?.at;
        let line = self.reader.start.text().get(at..)?.lines().next()?;
        let typed = line.split_once(':').map_or("", |(_, value)| value.trim()).to_owned();
        match node.as_str() {
            Some(text)
                if typed
                    .strip_prefix(text)
                    .is_some_and(|rest| rest.starts_with(" #") && !rest.starts_with(" # ")) =>
            {
                // `see #12` is a reference, and YAML would cut it off as a comment.
                Some(typed)
            }
            Some(text) => Some(text.trim().to_owned()),
            None if typed.ends_with([']', '}']) => Some(typed),
            None => self.reader.decode(&node),
        }
    }

    /// The text after the frontmatter, without the blank space around it.
    pub(super) fn body(&self) -> String {
        self.reader
            .start
            .text()
            .get(self.body_at..)
            .unwrap_or_default()
            .trim_start_matches('\n')
            .trim_end()
            .to_owned()
    }

    /// Reports the keys that nobody asked for.
    pub(super) fn finish(self) -> Frontmatter {
        let Self { reader, manner, entries, known, .. } = self;
        let mut unenforced = Vec::new();
        for entry in entries.iter().filter(|entry| !known.contains(&entry.key.as_str())) {
            let Entry { key, at, .. } = entry;
            let restriction = lost_restriction(entry, &known).filter(|_| manner == Manner::Strict);
            if manner == Manner::Strict && UNENFORCED.contains(&key.as_str()) {
                let message =
                    format!("Bailiwick does not enforce `{key}`, so nothing that it covers will run");
                reader.warning(
                    *at,
                    Problem::new("unenforced", message, "remove it, or say the same in a policy"),
                );
                unenforced.push(reader.start.at(*at).holding(key.clone()));
            } else if let Some(fix) = restriction {
                let message = format!("unknown key `{key}` looks like a restriction, which would be lost");
                reader.error(*at, Problem::new("misspelt-restriction", message, fix));
            } else if !reader.is_full() {
                let fix = nearest(key, known.iter().copied()).map_or_else(
                    || "remove it unless another program reads it".to_owned(),
                    |meant| format!("did you mean `{meant}`?"),
                );
                reader.warning(
                    *at,
                    Problem::new("unknown-key", format!("unknown key `{key}` has no effect"), fix),
                );
            }
        }
        let setting = |entry: Entry| Setting::new(entry.key, entry.node.to_json(), reader.start.at(entry.at));
        Frontmatter {
            settings: entries.into_iter().map(setting).collect(),
            origin: reader.start.clone(),
            unenforced,
        }
    }
}

/// The fix for an unknown key that looks like a restriction, or like a heading over one.
fn lost_restriction(Entry { key, node, .. }: &Entry, known: &[&str]) -> Option<String> {
    let restricting = |key: &str| RESTRICTING.into_iter().find(|meant| is_near(key, meant));
    // These are near ordinary words, such as `approved` and `books`.
    let unenforced = |key: &str| {
        let key = key.to_lowercase();
        let is_slip = |meant: &&str| key.get(..1) == meant.get(..1) && strsim::osa_distance(&key, meant) <= 1;
        UNENFORCED.into_iter().filter(|meant| is_near(&key, meant)).find(is_slip)
    };
    let restricts = |inner: &Entry| restricting(&inner.key).or(unenforced(&inner.key)).is_some();
    let heading = GROUPS
        .into_iter()
        .find(|meant| is_near(key, meant) && node.as_map().unwrap_or_default().iter().any(restricts));
    Some(match (restricting(key), heading) {
        (Some(meant), _) if !known.contains(&meant) => {
            format!("this file has no `{meant}`: put it in an agent.md, or restrict in policy.yaml")
        }
        (Some(meant), _) | (_, Some(meant)) => format!("did you mean `{meant}`?"),
        _ => format!(
            "Bailiwick does not enforce `{}`: remove it, or say the same in a policy",
            unenforced(key)?
        ),
    })
}

/// Closer than [`nearest`] asks for, as this one is an error: `goals` is no misspelling of `tools`.
fn is_near(key: &str, meant: &str) -> bool {
    let [key, meant] = [key, meant].map(|word| word.to_lowercase().replace(['-', '_', ' '], ""));
    if key.len() > 32 {
        return false;
    }
    let tolerance = if meant.len() > 5 && key.get(..2) == meant.get(..2) { 2 } else { 1 };
    let other_names = [
        ("policies", "policy"),
        ("networking", "network"),
        ("allowedtools", "tools"),
        ("deniedtools", "disallowedtools"),
    ];
    strsim::osa_distance(&key, &meant) <= tolerance || other_names.contains(&(&key, &meant))
}

/// The range of the YAML, and where the body starts.
fn split(text: &str) -> Result<(Range<usize>, usize), Problem> {
    let mut lines = super::lines::with_offsets(text, 0).skip_while(|(_, line)| line.trim().is_empty());
    let (at, opening) = lines.next().unwrap_or_default();
    if opening.trim() != "---" {
        // Taking a mistyped opening for prose would drop every restriction under it.
        let is_near_miss = opening.trim().starts_with(['-', '–', '—'])
            && !opening.trim().starts_with("- ")
            && lines.next().is_some_and(|(_, next)| super::lines::key_and_value(next).is_some());
        let problem = Problem::new("syntax", "this line does not open frontmatter", "write only `---` on it");
        return if is_near_miss { Err(problem) } else { Ok((0..0, 0)) };
    }
    let unclosed = || {
        Problem::new("syntax", "the frontmatter is never closed", "end it with a line that holds only `---`")
    };
    let (end, closing) = lines.find(|(_, line)| line.trim_end() == "---").ok_or_else(unclosed)?;
    Ok((at + opening.len()..end, text.len().min(end + closing.len() + 1)))
}

fn parse(reader: &mut Reader, text: &str, block: Range<usize>, manner: Manner) -> Option<Node> {
    // Blanking out the opening line keeps every offset true.
    let mut source = " ".repeat(block.start) + text.get(block)?;
    let (mut root, mut faults) = yaml::parse(&source);
    if root.is_none() {
        let loose = loose_values(&source, manner);
        for range in &loose {
            source.replace_range(range.clone(), &"x".repeat(range.len()));
        }
        (root, faults) = yaml::parse(&source);
        root.iter_mut().for_each(|root| restore(root, text, &loose));
    }
    reader.faults(faults);
    root
}

/// The one-line values that are not valid YAML, and that their author plainly meant as text.
fn loose_values(source: &str, manner: Manner) -> Vec<Range<usize>> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut lines =
        super::lines::with_offsets(source, 0).filter(|(_, line)| !line.trim().is_empty()).peekable();
    let mut found = Vec::new();
    while let Some((at, line)) = lines.next() {
        let Some((key, value)) = line.split_once(": ") else { continue };
        let mut is_continued = false;
        while lines.next_if(|(_, next)| !value.trim().is_empty() && indent(next) > indent(line)).is_some() {
            is_continued = true;
        }
        let is_eligible = key == "description"
            || (manner == Manner::Lenient && crate::names::identifier(key.trim()).is_ok());
        if is_eligible && !is_continued && yaml::parse(line).0.is_none() {
            found.push(at + line.len() - value.trim_start().len()..at + line.trim_end().len());
        }
    }
    found
}

fn restore(node: &mut Node, text: &str, loose: &[Range<usize>]) {
    match &mut node.value {
        Value::Scalar(value, _) => {
            let range = loose
                .binary_search_by_key(&node.at, |range| range.start)
                .ok()
                .and_then(|index| loose.get(index));
            range
                .and_then(|range| text.get(range.clone()))
                .into_iter()
                .for_each(|typed| typed.clone_into(value));
        }
        Value::List(items) => items.iter_mut().for_each(|item| restore(item, text, loose)),
        Value::Map(entries) => entries.iter_mut().for_each(|entry| restore(&mut entry.node, text, loose)),
    }
}
