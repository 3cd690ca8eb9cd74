//! Text with `*`, `?` and classes, matched against one name or word.

use crate::class::Class;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Atom {
    Byte(u8),
    /// Any text, or none.
    Star,
    /// One character.
    One,
    /// One character of the class with this number.
    Class(u8),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Wildcard {
    atoms: Vec<Atom>,
    classes: Vec<Class>,
}

impl Wildcard {
    /// Reads `*`, `?` and backslash escapes.
    pub(crate) fn parse(glob: &str) -> Self {
        let mut wildcard = Self { atoms: Vec::with_capacity(glob.len()), classes: Vec::new() };
        wildcard.push_glob(glob, None);
        wildcard
    }

    /// Reads classes too. There is none if a class is not valid, or if no name could have a character for each.
    pub(crate) fn parse_with_classes(mut glob: &str) -> Option<Self> {
        let mut wildcard = Self::default();
        while let Some(rest) = wildcard.push_glob(glob, Some(b'[')) {
            let class;
            (class, glob) = Class::parse(rest)?;
            wildcard.atoms.push(Atom::Class(wildcard.classes.len().try_into().ok()?));
            wildcard.classes.push(class);
        }
        Some(wildcard)
    }

    /// Reads up to `stop`, and gives what follows it.
    fn push_glob<'a>(&mut self, glob: &'a str, stop: Option<u8>) -> Option<&'a str> {
        let mut bytes = glob.bytes();
        loop {
            match bytes.next()? {
                b'*' => self.push_star(),
                b'?' => self.atoms.push(Atom::One),
                b'\\' => self.atoms.push(Atom::Byte(bytes.next().unwrap_or(b'\\'))),
                byte if Some(byte) == stop => return glob.get(glob.len() - bytes.len()..),
                byte => self.atoms.push(Atom::Byte(byte)),
            }
        }
    }

    pub(crate) fn push_text(&mut self, text: &str) {
        self.atoms.extend(text.bytes().map(Atom::Byte));
    }

    pub(crate) fn push_star(&mut self) {
        if !self.ends_with_star() {
            self.atoms.push(Atom::Star);
        }
    }

    pub(crate) fn ends_with_star(&self) -> bool {
        self.atoms.last() == Some(&Atom::Star)
    }

    pub(crate) fn is_star(&self) -> bool {
        self.atoms == [Atom::Star]
    }

    pub(crate) fn is_literal(&self) -> bool {
        self.atoms.iter().all(|atom| matches!(atom, Atom::Byte(_)))
    }

    /// Whether it is some text, one `*`, and some text.
    pub(crate) fn has_one_star(&self) -> bool {
        self.atoms.iter().filter(|atom| !matches!(atom, Atom::Byte(_))).eq([&Atom::Star])
    }

    /// Whether every match has this byte.
    pub(crate) fn holds(&self, byte: u8) -> bool {
        self.atoms.contains(&Atom::Byte(byte))
    }

    /// The text before the first wildcard.
    pub(crate) fn prefix(&self) -> impl Iterator<Item = u8> {
        self.atoms.iter().map_while(as_byte)
    }

    /// The text after the last wildcard, backwards.
    pub(crate) fn reversed_suffix(&self) -> impl Iterator<Item = u8> {
        self.atoms.iter().rev().map_while(as_byte)
    }

    pub(crate) fn prefix_text(&self) -> String {
        String::from_utf8_lossy(&self.prefix().collect::<Vec<_>>()).into_owned()
    }

    pub(crate) fn matches(&self, text: &[u8]) -> bool {
        let (mut atoms, mut text) = (self.atoms.as_slice(), text);
        // Only the latest star ever needs to take more, so there is no exponential case.
        let mut retry: Option<(&[Atom], &[u8])> = None;
        loop {
            (atoms, text) = match (atoms, text) {
                ([], []) | ([Atom::Star], _) => return true,
                ([Atom::Star, rest @ ..], _) => *retry.insert((rest, text)),
                ([Atom::Byte(wanted), rest @ ..], [byte, after @ ..]) if wanted == byte => (rest, after),
                ([Atom::One, rest @ ..], [_, after @ ..]) => (rest, skip_continuation(after)),
                ([Atom::Class(class), rest @ ..], [_, after @ ..]) if self.starts_in(*class, text) => {
                    (rest, skip_continuation(after))
                }
                _ => match retry {
                    Some((rest, [_, after @ ..])) => *retry.insert((rest, skip_continuation(after))),
                    _ => return false,
                },
            };
        }
    }

    fn starts_in(&self, class: u8, text: &[u8]) -> bool {
        let length = text.len() - skip_continuation(text.get(1..).unwrap_or_default()).len();
        self.classes
            .get(usize::from(class))
            .zip(text.get(..length))
            .is_some_and(|(class, first)| class.contains(first))
    }

    /// Whether it could match some text that starts with `prefix` and ends with `suffix`. It may err towards yes.
    pub(crate) fn may_match(&self, prefix: &str, suffix: &str) -> bool {
        (!self.is_literal() || self.atoms.len() >= prefix.len() + suffix.len())
            && self.prefix().zip(prefix.bytes()).all(|(ours, theirs)| ours == theirs)
            && self.reversed_suffix().zip(suffix.bytes().rev()).all(|(ours, theirs)| ours == theirs)
    }

    /// Whether it matches every text that starts with `prefix` and ends with `suffix`.
    pub(crate) fn must_match(&self, prefix: &str, suffix: &str) -> bool {
        // No rule holds a NUL, so only a star can take it.
        self.matches(format!("{prefix}\0{suffix}").as_bytes())
    }

    /// Text that it matches, with a NUL for each wildcard: only a pattern at least as wide matches that too.
    pub(crate) fn sample(&self) -> String {
        let bytes = self.atoms.iter().flat_map(|atom| match *atom {
            Atom::Byte(byte) => vec![byte],
            Atom::One | Atom::Class(_) => vec![0],
            Atom::Star => vec![0; 64],
        });
        String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
    }
}

fn as_byte(atom: &Atom) -> Option<u8> {
    if let Atom::Byte(byte) = atom { Some(*byte) } else { None }
}

fn skip_continuation(mut text: &[u8]) -> &[u8] {
    while let [0x80..=0xbf, rest @ ..] = text {
        text = rest;
    }
    text
}
