//! From a word as written to the arguments that it becomes: braces, `~`, globs and run-time parts.

use super::Judge;
use super::variables::{Content, SOME_TEXT};
use crate::commands::{Argument, Unknown};
use crate::shell::syntax::{self, Origin, Piece};

/// The most words that one word's braces are expanded to. Past it, they are taken as known only at run time.
const MAX_WORDS: usize = 1024;

impl Judge<'_> {
    pub(super) fn expand<'w>(&mut self, word: &'w [Piece<'w>], into: &mut Vec<Argument<'w>>) {
        let has = |special: &[u8]| {
            word.iter().any(|piece| matches!(piece, Piece::Bare(text) if text.bytes().any(|byte| special.contains(&byte))))
        };
        if !has(b"{~*?[") {
            return into.push(argument(word));
        }
        let home = self.policy.home().map(camino::Utf8Path::as_str);
        let characters = split_specials(word);
        if !has(b"{") || !(has(b",") || has(b".")) {
            return into.push(finish(&characters, home));
        }
        // Braces expand first, so `{$,}{x@P}` becomes an expansion that was never written.
        if has(b"$") {
            self.doubt("it has a `$` inside a brace expansion");
        }
        match Braces::default().expand(&characters, &mut |bytes| self.spend(bytes)) {
            Ok(words) => {
                into.extend(words.iter().filter(|word| !word.is_empty()).map(|word| finish(word, home)))
            }
            Err(why) => {
                why.into_iter().for_each(|why| self.doubt(why));
                into.push(Argument::anything());
            }
        }
    }
}

/// The value of an assignment, which is not expanded into words.
pub(super) fn unsplit<'w>(word: &'w [Piece<'w>]) -> Argument<'w> {
    match word.first() {
        Some(Piece::Bare(text)) if text.starts_with('~') && !text.starts_with("~/") => Argument::anything(),
        _ => argument(word),
    }
}

fn argument<'w>(word: &'w [Piece<'w>]) -> Argument<'w> {
    if let Some(text) = syntax::literal(word) {
        return Argument::literal(text);
    }
    let is_known = |piece: &&Piece<'_>| !matches!(piece, Piece::Expansion { .. });
    let (start, rest) = word.split_at(word.iter().take_while(is_known).count());
    let (middle, end) = rest.split_at(rest.len() - rest.iter().rev().take_while(is_known).count());
    let mut unknown =
        Unknown { suffix: syntax::literal(end).unwrap_or_default().into_owned(), ..Unknown::default() };
    unknown.splits = middle.iter().any(|piece| matches!(piece, Piece::Expansion { splits: true, .. }));
    let source = |piece: &Piece<'_>| match piece {
        Piece::Expansion { origin: Origin::Variable(name), .. } => Some(Some(name.to_string())),
        Piece::Expansion { origin: Origin::Number, .. } => Some(None),
        Piece::Expansion { origin: Origin::Anything, .. } => None,
        text => match Content::of(&syntax::literal(std::slice::from_ref(text))?) {
            Content::Number => Some(None),
            Content::Inert => Some(Some(SOME_TEXT.to_owned())),
            Content::Anything => None,
        },
    };
    unknown.variables = middle
        .iter()
        .map(source)
        .collect::<Option<Vec<_>>>()
        .map(|names| names.into_iter().flatten().collect());
    Argument {
        text: syntax::literal(start).unwrap_or_default(),
        unknown: Some(Box::new(unknown)),
        glob: None,
    }
}

/// The word with each unquoted `{`, `,`, `}` and `/` as a piece of its own.
fn split_specials<'w>(word: &[Piece<'w>]) -> Vec<Piece<'w>> {
    let is_special = |character| matches!(character, '{' | ',' | '}' | '/');
    let mut pieces = Vec::new();
    for piece in word {
        let Piece::Bare(text) = piece else {
            pieces.push(piece.clone());
            continue;
        };
        for part in text.split_inclusive(is_special) {
            let (text, special) = part.split_at(part.len() - usize::from(part.ends_with(is_special)));
            pieces.extend([text, special].into_iter().filter(|text| !text.is_empty()).map(Piece::Bare));
        }
    }
    pieces
}

/// One word after brace expansion, with its `~` expanded and its glob noted.
fn finish(word: &[Piece<'_>], home: Option<&str>) -> Argument<'static> {
    let mut word = word.to_vec();
    let user = word.iter().take_while(|piece| !matches!(piece, Piece::Bare("/"))).count();
    if let Some(user_name) = word.get(..user).and_then(syntax::bare).filter(|text| text.starts_with('~')) {
        let known = home.filter(|_| user_name == "~").map(|home| Piece::Quoted(home.into()));
        word.splice(..user, [known.unwrap_or(Piece::Expansion { origin: Origin::Anything, splits: false })]);
    }
    let mut glob = String::new();
    let (mut is_glob, mut has_bracket) = (false, false);
    for piece in &word {
        match piece {
            Piece::Bare(text) => {
                for character in text.chars() {
                    is_glob |= matches!(character, '*' | '?') || (character == ']' && has_bracket);
                    has_bracket |= character == '[';
                }
                glob += &text.replace('{', "\\{").replace('}', "\\}");
            }
            Piece::Quoted(text) => {
                is_glob |= has_bracket && text.contains(']');
                text.chars().for_each(|character| {
                    glob.extend("*?[]{}\\".contains(character).then_some('\\').into_iter().chain([character]))
                });
            }
            Piece::Expansion { .. } => {}
        }
    }
    let Argument { text, unknown, .. } = argument(&word);
    Argument { text: text.into_owned().into(), unknown, glob: is_glob.then(|| glob.into()) }
}

type Words<'w> = Vec<Vec<Piece<'w>>>;

/// Brace expansion, where it is plain. An error is a word that is left unknown, perhaps with a doubt.
#[derive(Default)]
struct Braces<'w> {
    /// For each open brace: the words before it, and its finished choices.
    open: Vec<(Words<'w>, Words<'w>)>,
}

impl<'w> Braces<'w> {
    fn expand(
        mut self,
        word: &[Piece<'w>],
        spend: &mut dyn FnMut(usize) -> bool,
    ) -> Result<Words<'w>, Option<&'static str>> {
        let has_comma = word.iter().any(|piece| matches!(piece, Piece::Bare(",")));
        let size = word
            .iter()
            .map(|piece| 8 + syntax::literal(std::slice::from_ref(piece)).map_or(0, |text| text.len()))
            .sum::<usize>();
        let mut words = vec![Vec::new()];
        for piece in word {
            let depth = self.open.len();
            match (piece, self.open.last_mut()) {
                (Piece::Bare("{"), _) if depth >= crate::shell::MAX_DEPTH => {
                    return Err(Some(crate::shell::TOO_DEEP));
                }
                (Piece::Bare("{"), _) => {
                    self.open.push((std::mem::replace(&mut words, vec![Vec::new()]), Vec::new()))
                }
                (Piece::Bare(","), Some((_, choices))) => {
                    choices.append(&mut std::mem::replace(&mut words, vec![Vec::new()]))
                }
                (Piece::Bare("}"), Some(_)) => {
                    let (before, choices) = self.open.pop().unwrap_or_default();
                    let choices = close(choices, words, has_comma)?;
                    let count = before.len() * choices.len();
                    if count > MAX_WORDS || !spend(count * size) {
                        return Err(None);
                    }
                    words = before
                        .iter()
                        .flat_map(|head| choices.iter().map(move |tail| [head.as_slice(), tail].concat()))
                        .collect();
                }
                // bash pairs a stray brace with an earlier one in ways of its own.
                (Piece::Bare("}"), None) => return Err(None),
                // `$a{b,c}` reads the variables `ab` and `ac`.
                (Piece::Expansion { splits, .. }, _) => {
                    words.iter_mut().for_each(|word| {
                        word.push(Piece::Expansion { origin: Origin::Anything, splits: *splits })
                    });
                }
                _ => words.iter_mut().for_each(|word| word.push(piece.clone())),
            }
        }
        if self.open.is_empty() { Ok(words) } else { Err(None) }
    }
}

/// What a pair of braces stands for, given its choices before the last comma and after it.
fn close<'w>(
    mut choices: Words<'w>,
    mut last: Words<'w>,
    word_has_comma: bool,
) -> Result<Words<'w>, Option<&'static str>> {
    if !choices.is_empty() {
        choices.append(&mut last);
        return Ok(choices);
    }
    let text = if let [only] = last.as_slice() { syntax::bare(only) } else { None };
    if let Some((from, to)) = text.as_deref().and_then(|text| text.split_once("..")) {
        return sequence(from, to);
    }
    // With a comma elsewhere, this pair might be part of a larger one.
    if word_has_comma
        || last.iter().flatten().any(|piece| matches!(piece, Piece::Bare(text) if text.contains("..")))
    {
        return Err(None);
    }
    Ok(last
        .into_iter()
        .map(|word| [vec![Piece::Quoted("{".into())], word, vec![Piece::Quoted("}".into())]].concat())
        .collect())
}

fn sequence<'w>(from: &str, to: &str) -> Result<Words<'w>, Option<&'static str>> {
    let number = |text: &str| text.parse::<u32>().ok().filter(|number| number.to_string() == text);
    if let Some((from, to)) = number(from).zip(number(to)).filter(|(from, to)| from <= to && to - from < 256)
    {
        return Ok((from..=to).map(|number| vec![Piece::Quoted(number.to_string().into())]).collect());
    }
    if [from, to]
        .iter()
        .all(|bound| bound.bytes().all(|byte| byte.is_ascii_digit() || b"+-.".contains(&byte)))
    {
        return Ok(vec![vec![Piece::Expansion { origin: Origin::Number, splits: true }]]);
    }
    match (from.as_bytes(), to.as_bytes()) {
        ([from @ b'a'..=b'z'], [to @ b'a'..=b'z']) | ([from @ b'A'..=b'Z'], [to @ b'A'..=b'Z'])
            if from <= to =>
        {
            Ok((*from..=*to)
                .map(|letter| vec![Piece::Quoted(char::from(letter).to_string().into())])
                .collect())
        }
        // Between `Z` and `a` lie a backslash and a backtick.
        _ => Err(Some("it has a brace sequence that is not understood")),
    }
}
