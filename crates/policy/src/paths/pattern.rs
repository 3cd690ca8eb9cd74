//! Reading a path rule into the patterns that it stands for.

use std::borrow::Cow;

use camino::Utf8Path;

use crate::finding::Unreadable;
use crate::lists::{Mark, holds_any};
use crate::wildcard::Wildcard;
use crate::{Anchors, braces};

const SPECIAL: &[u8; 4] = b"*?[\\";

/// Literal text for use in a path rule, so that `*`, `[`, `!` and the like in it are not special.
pub fn escape_path(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        let is_edge = at == 0 || at + character.len_utf8() == text.len();
        if is_edge && character.is_whitespace() {
            // A rule is trimmed, so a backslash would not keep a trailing space.
            escaped.extend(['{', character, '}']);
            continue;
        }
        if "*?[]{}\\,".contains(character) || (at == 0 && "!~$".contains(character)) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// Where a pattern starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start<'a> {
    Folder(&'a Utf8Path),
    AnyDepth,
}

#[derive(Debug, Clone)]
pub(crate) enum Segment<'a> {
    Name(Cow<'a, str>),
    Wild(NameTest),
    /// `**`
    Deep,
}

/// A segment with wildcards.
#[derive(Debug, Clone)]
pub(crate) struct NameTest {
    /// With any brackets as text.
    pub(crate) written: Wildcard,
    /// With its brackets as classes, if they are valid ones.
    pub(crate) class: Option<Box<Wildcard>>,
}

impl NameTest {
    /// A wildcard whose literal start and end every match has.
    pub(crate) fn outline(&self) -> &Wildcard {
        self.class.as_deref().unwrap_or(&self.written)
    }

    pub(crate) fn matches(&self, name: &[u8]) -> bool {
        self.written.matches(name) || self.class.as_ref().is_some_and(|class| class.matches(name))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Pattern<'a> {
    pub(crate) start: Start<'a>,
    /// Never ends in [`Segment::Deep`].
    pub(crate) segments: Vec<Segment<'a>>,
    /// Whether it also matches everything beneath what its segments match.
    pub(crate) beneath: bool,
}

impl<'a> Pattern<'a> {
    /// The folder or file that its leading literal segments name, from `root` if it starts at any depth, and the
    /// segments that follow.
    pub(crate) fn literal_prefix(&self, root: &Utf8Path) -> (camino::Utf8PathBuf, &[Segment<'a>]) {
        let mut prefix = if let Start::Folder(folder) = self.start { folder } else { root }.to_owned();
        let mut rest = self.segments.as_slice();
        while let [Segment::Name(name), after @ ..] = rest {
            prefix.push(&**name);
            rest = after;
        }
        (prefix, rest)
    }
}

/// Calls `add` with each pattern of one rule.
pub(crate) fn read(
    text: &str,
    mark: Mark,
    anchors: &Anchors,
    add: &mut dyn FnMut(Pattern<'_>),
) -> Result<(), Unreadable> {
    if !holds_any(text, b"{}") {
        return read_alternative(text, mark, anchors, add);
    }
    // `{,src}/x` must not turn into `/x`.
    let is_relative = !text.trim_start_matches('{').starts_with('/') && !text.contains(",/");
    braces::expand(text)?.iter().try_for_each(|glob| match glob.as_str() {
        "" => Err(Unreadable::new("one of its alternatives is empty", "write `.` for the root")),
        glob if is_relative && glob.starts_with('/') => {
            read_alternative(&format!(".{glob}"), mark, anchors, add)
        }
        glob => read_alternative(glob, mark, anchors, add),
    })
}

fn read_alternative(
    glob: &str,
    mark: Mark,
    anchors: &Anchors,
    add: &mut dyn FnMut(Pattern<'_>),
) -> Result<(), Unreadable> {
    let (mut folder, rest) = anchor(glob, anchors)?;
    let mut segments = Vec::with_capacity(12);
    let has_wildcards = holds_any(rest.strip_suffix("/**").unwrap_or(rest), SPECIAL);
    for text in names(rest).filter(|text| !matches!(*text, "" | ".")) {
        match (text, segments.last()) {
            ("..", None) => folder = folder.parent().unwrap_or(folder),
            ("..", Some(Segment::Name(_))) => drop(segments.pop()),
            ("..", _) => {
                return Err(Unreadable::new("`..` follows a wildcard", "write the path without `..`"));
            }
            ("**", Some(Segment::Deep)) => {}
            ("**", _) => segments.push(Segment::Deep),
            _ if !has_wildcards => segments.push(Segment::Name(text.into())),
            _ => segments.push(segment(text)?),
        }
    }
    let is_literal = segments.iter().all(|segment| matches!(segment, Segment::Name(_)));
    let ends_deep = segments.pop_if(|last| matches!(last, Segment::Deep)).is_some();
    let is_bare =
        rest.len() == glob.len() && !glob.trim_end_matches('/').contains('/') && !segments.is_empty();

    if !mark.permits() && (is_bare || glob.starts_with("**/")) && !segments.is_empty() {
        segments.drain(..usize::from(matches!(segments.first(), Some(Segment::Deep))));
        add(Pattern { start: Start::AnyDepth, segments, beneath: true });
        return Ok(());
    }
    if mark.permits() && mark.exception && is_bare && !glob.ends_with('/') {
        add(Pattern { start: Start::AnyDepth, segments: segments.clone(), beneath: false });
    }
    let start = Start::Folder(folder);
    let beneath = !mark.permits() || is_literal || ends_deep;
    if !beneath && let Some(segments) = as_written(&segments) {
        add(Pattern { start, segments, beneath: true });
    }
    add(Pattern { start, segments, beneath });
    Ok(())
}

/// As `split('/')`, which is slower on names this short.
fn names(text: &str) -> impl Iterator<Item = &str> {
    let ends =
        text.bytes().enumerate().filter(|&(_, byte)| byte == b'/').map(|(at, _)| at).chain([text.len()]);
    ends.scan(0, |start, end| text.get(std::mem::replace(start, end + 1)..end))
}

/// The folder that a glob starts at, and the rest of it.
fn anchor<'a>(glob: &'a str, anchors: &'a Anchors) -> Result<(&'a Utf8Path, &'a str), Unreadable> {
    if let Some(rest) = glob.strip_prefix('/') {
        return Ok((Utf8Path::new("/"), rest));
    }
    if glob.starts_with("$HOME") || glob.starts_with("${HOME}") {
        return Err(Unreadable::new("variables are not expanded", "write the home folder as `~/`"));
    }
    match glob.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        None => Ok((&anchors.root, glob)),
        Some(rest) => match &anchors.home {
            Some(home) => Ok((home, rest)),
            None => Err(Unreadable::new("no home folder is known", "set HOME, or write the path in full")),
        },
    }
}

/// The literal path that a rule such as `app/[id]` spells.
fn as_written<'a>(segments: &[Segment<'a>]) -> Option<Vec<Segment<'a>>> {
    let literal = |segment: &Segment<'a>| match segment {
        Segment::Name(_) => Some(segment.clone()),
        Segment::Wild(test) if test.written.is_literal() => {
            Some(Segment::Name(test.written.prefix_text().into()))
        }
        _ => None,
    };
    segments.iter().map(literal).collect()
}

pub(crate) fn segment(text: &str) -> Result<Segment<'_>, Unreadable> {
    if text == "**" {
        return Ok(Segment::Deep);
    }
    if !holds_any(text, SPECIAL) {
        return Ok(Segment::Name(text.into()));
    }
    let (mut has_bracket, mut characters) = (false, text.chars());
    while let Some(character) = characters.next() {
        match character {
            '[' => has_bracket = true,
            '\\' if characters.next().is_none_or(|next| next.is_alphanumeric() || next == '.') => {
                let fix = "separate folders with `/`; a backslash only makes a wildcard literal";
                return Err(Unreadable::new("it holds a backslash that escapes nothing", fix));
            }
            _ => {}
        }
    }
    let (written, class) = (
        Wildcard::parse(text),
        has_bracket.then(|| Wildcard::parse_with_classes(text)).flatten().map(Box::new),
    );
    Ok(if class.is_none() && written.is_literal() {
        Segment::Name(written.prefix_text().into())
    } else {
        Segment::Wild(NameTest { written, class })
    })
}
