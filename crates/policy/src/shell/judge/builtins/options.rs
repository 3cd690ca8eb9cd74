//! Reading a builtin's options.

use crate::commands::Argument;

/// A builtin's options, as letters with their values, and its operands.
pub(super) struct Options<'w> {
    pub(super) given: Vec<(char, Option<Argument<'w>>)>,
    pub(super) operands: &'w [Argument<'w>],
}

impl<'w> Options<'w> {
    /// Nothing if a letter is in neither `flags` nor `values`, or a word that could be an option is not known.
    pub(super) fn read(mut words: &'w [Argument<'w>], flags: &str, values: &str) -> Option<Self> {
        let mut given = Vec::new();
        while let Some((word, rest)) =
            words.split_first().filter(|(word, _)| word.text.starts_with('-') && word.text != "-")
        {
            words = rest;
            let mut letters = word.exact()?.get(1..)?.chars();
            if letters.as_str() == "-" {
                break;
            }
            while let Some(letter) = letters.next() {
                if flags.contains(letter) {
                    given.push((letter, None));
                    continue;
                }
                let value = match (values.contains(letter), letters.as_str()) {
                    (false, _) => return None,
                    (true, "") => words.split_off_first().filter(|value| value.is_one_word())?.clone(),
                    (true, attached) => Argument::literal(attached),
                };
                given.push((letter, Some(value)));
                break;
            }
        }
        Some(Self { given, operands: words })
    }

    pub(super) fn has(&self, letters: &str) -> bool {
        self.given.iter().any(|(letter, _)| letters.contains(*letter))
    }

    pub(super) fn values(&self, wanted: char) -> impl Iterator<Item = &Argument<'w>> {
        self.given.iter().filter(move |(letter, _)| *letter == wanted).filter_map(|(_, value)| value.as_ref())
    }
}
