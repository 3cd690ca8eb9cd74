//! Refuses runaway `[` and `{` before libyaml's scanner sees them, as its time is quadratic in their depth and no
//! depth limit applies until it has finished.
//!
//! Counting is not enough: a closer in quotes or in a comment closes nothing. Whether an opener starts a collection
//! depends on indentation, but inside one the scanner's rules are few. So every opener is taken as a possible start,
//! and of the readings that are in one state only the deepest is kept. The true reading is never deeper than that.

/// Well above the limit on values, as some readings are of text that only looks like a collection.
const MAX_OPEN: usize = 256;

/// Where the scanner is, inside a collection.
#[derive(Clone, Copy, PartialEq)]
enum State {
    BeforeValue,
    AfterValue,
    Plain,
    PlainAfterBlank,
    SingleQuoted,
    DoubleQuoted,
    Escape,
    Comment,
    Anchor,
    Tag,
    VerbatimTag,
}

/// The offset of the first opener that may be too deep.
pub(super) fn find_runaway(text: &str) -> Option<usize> {
    text.bytes().filter(|byte| matches!(byte, b'[' | b'{')).nth(MAX_OPEN)?;
    let (mut readings, mut next) = (Vec::<(State, usize)>::new(), Vec::<(State, usize)>::new());
    let mut starts_line = true;
    let mut letters = text.char_indices().peekable();
    while let Some((at, letter)) = letters.next() {
        let ends_word = letters.peek().is_none_or(|(_, next)| is_blank(*next));
        let start = matches!(letter, '[' | '{').then_some((State::BeforeValue, 1));
        let continued = readings.drain(..).filter_map(|(state, depth)| {
            let (state, change) = state.step(letter, starts_line, ends_word)?;
            Some((state, depth.checked_add_signed(change).filter(|depth| *depth > 0)?))
        });
        for (state, depth) in continued.chain(start) {
            if depth > MAX_OPEN {
                return Some(at);
            }
            match next.iter_mut().find(|(other, _)| *other == state) {
                Some((_, deepest)) => *deepest = depth.max(*deepest),
                None => next.push((state, depth)),
            }
        }
        std::mem::swap(&mut readings, &mut next);
        starts_line = is_break(letter);
    }
    None
}

impl State {
    /// The next state and the change in depth, unless the parser would stop here.
    fn step(self, letter: char, starts_line: bool, ends_word: bool) -> Option<(Self, isize)> {
        let state = match (self, letter) {
            (Self::SingleQuoted, '\'') | (Self::DoubleQuoted, '"') => Self::AfterValue,
            (Self::DoubleQuoted, '\\') => Self::Escape,
            (Self::Escape, _) => Self::DoubleQuoted,
            (Self::Comment, _) if is_break(letter) => Self::BeforeValue,
            (Self::VerbatimTag, '>') => Self::BeforeValue,
            (Self::SingleQuoted | Self::DoubleQuoted | Self::Comment | Self::VerbatimTag, _) => self,

            (Self::AfterValue | Self::Plain | Self::PlainAfterBlank, '[' | '{') => return None,
            (_, '[' | '{') => return Some((Self::BeforeValue, 1)),
            (_, ']' | '}') => return Some((Self::AfterValue, -1)),
            (_, ',') => Self::BeforeValue,

            (Self::Plain | Self::PlainAfterBlank, ':') if ends_word => Self::BeforeValue,
            (Self::Plain | Self::PlainAfterBlank, _) if is_blank(letter) => Self::PlainAfterBlank,
            (Self::PlainAfterBlank, '#') => Self::Comment,
            (Self::Plain | Self::PlainAfterBlank, _) => Self::Plain,

            (Self::Tag | Self::Anchor, _) if is_blank(letter) => Self::BeforeValue,
            (Self::Tag, '<') => Self::VerbatimTag,
            (Self::Tag, _) => self,
            (_, ':' | '?') => Self::BeforeValue,
            (Self::Anchor, _) => self,

            (_, '\'') => Self::SingleQuoted,
            (_, '"') => Self::DoubleQuoted,
            (_, '#') => Self::Comment,
            (_, '&' | '*') => Self::Anchor,
            (_, '!') => Self::Tag,
            _ if is_blank(letter) || (starts_line && letter == '\u{feff}') => self,
            _ => Self::Plain,
        };
        Some((state, 0))
    }
}

fn is_break(letter: char) -> bool {
    matches!(letter, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_blank(letter: char) -> bool {
    matches!(letter, ' ' | '\t') || is_break(letter)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_closer_closes_nothing() {
        let levels = [
            "[",
            "{a: ",
            r#"["]","#,
            r#"["\"]","#,
            r#"["\\",']',"#,
            "['a'']',",
            "[ # ]\n",
            "[a # ]\u{2028},",
            "[it's, ']',",
            "[a\"b, \"]\",",
            "[a#b,']',",
            "[a:'b,']',",
            "{\"a\":']',b: ",
            "[&a ']',",
            "[? ']' : ",
            "[!<]> a,",
            "[!a' ']',",
            "[\n\u{feff}']',",
        ];
        for level in levels {
            let nested = |depth| format!("it's: \"[\"\nkey: {}", level.repeat(depth));
            assert_eq!(find_runaway(&nested(20)), None, "{level}");
            assert!(find_runaway(&nested(MAX_OPEN + 1)).is_some(), "{level}");
        }
    }

    #[test]
    fn brackets_in_text_do_not_add_up() {
        let lines =
            ["- \"[\"\n", "- [\"[\", '{']\n", "  echo \\e[0m\n", "  a { color: #fff }\n", "# [ it's\n"];
        for line in lines {
            assert_eq!(find_runaway(&line.repeat(2000)), None, "{line}");
        }
    }
}
