//! A manifest's slug and version, without the cost of parsing it.
//!
//! A ladder must know every manifest's identity to find one, and parses only those that it needs.

use semver::Version;

use crate::names::is_slug;
use crate::yaml;

/// What a manifest file says that it is. A broken file may say only part of it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Identity {
    /// `metadata.slug`.
    pub slug: Option<String>,
    /// `metadata.version`.
    pub version: Option<Version>,
}

impl Identity {
    /// Finds the identity in the text of a manifest, valid or not.
    pub fn of(text: &str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        plainly_written(text).or_else(|| parsed(text)).unwrap_or_else(|| guessed(text))
    }

    fn new(slug: Option<&str>, version: Option<&str>) -> Self {
        Self { slug: slug.map(str::to_owned), version: version.and_then(|version| version.parse().ok()) }
    }

    fn complete(self) -> Option<Self> {
        (self.slug.as_deref().is_some_and(is_slug) && self.version.is_some()).then_some(self)
    }
}

/// The two usual ways to write the block, as long as nothing before the two values can span lines unindented.
fn plainly_written(text: &str) -> Option<Identity> {
    let mut lines = text.lines();
    let heading = lines.find(|line| line.starts_with("metadata:") || !is_closed(line))?;
    let inline = heading.strip_prefix("metadata:")?.trim();
    if let Some(fields) = inline.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
        let value = |key| fields.split(',').find_map(|field| value_of(field.trim_start(), key));
        return Identity::new(value("slug"), value("version"))
            .complete()
            .filter(|_| !fields.contains(['{', '[']) && fields.split(',').all(is_closed));
    }
    let (mut slug, mut version, mut indent) = (None, None, None);
    for line in lines.filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#')) {
        let field = line.trim_start_matches(' ');
        let depth = line.len() - field.len();
        if depth == *indent.get_or_insert(depth) {
            slug = slug.or_else(|| value_of(field, "slug"));
            version = version.or_else(|| value_of(field, "version"));
        }
        if slug.is_some() && version.is_some() {
            return Identity::new(slug, version).complete().filter(|_| depth > 0);
        }
        if depth == 0 || !is_closed(line) {
            break;
        }
    }
    None
}

/// Whether a line leaves no quote or bracket open, so that the next line's indentation means what it seems to.
fn is_closed(line: &str) -> bool {
    let line = line.trim().trim_start_matches(['-', ' ']);
    let value = line
        .split_once(": ")
        .filter(|_| line.starts_with(char::is_alphanumeric))
        .map_or(line, |(_, value)| value.trim());
    let count = |letters: &[char]| value.matches(letters).count();
    match value.chars().next() {
        Some(quote @ ('"' | '\'')) => count(&[quote]) == 2 && value.ends_with(quote) && !value.contains('\\'),
        Some('[' | '{') => {
            count(&['[', '{']) == count(&[']', '}'])
                && count(&['\'', '\\', '#']) == 0
                && count(&['"']).is_multiple_of(2)
        }
        Some('&' | '!') => false,
        _ => true,
    }
}

fn value_of<'t>(field: &'t str, key: &str) -> Option<&'t str> {
    let value = field.strip_prefix(key)?.strip_prefix(": ")?;
    Some(value.split(" #").next()?.trim().trim_matches(['"', '\'']))
}

fn parsed(text: &str) -> Option<Identity> {
    let root = yaml::parse(text).0?;
    let value = |key| root.get("metadata")?.get(key)?.as_str();
    Some(Identity::new(Some(value("slug")?), value("version")))
}

/// What a broken file was most likely meant to be, so that it is reported rather than passed over.
fn guessed(text: &str) -> Identity {
    let rest = text.split_once("metadata").map_or(text, |(_, rest)| rest);
    let rest = rest.split("\nspec").next().unwrap_or(rest);
    let word_after = |key| {
        let value = rest.split_once(key)?.1.trim_start_matches([':', ' ', '\t', '"', '\'']);
        value.split(|letter: char| !letter.is_ascii_alphanumeric() && !"-.+".contains(letter)).next()
    };
    Identity::new(word_after("slug").filter(|slug| is_slug(slug)), word_after("version"))
}
