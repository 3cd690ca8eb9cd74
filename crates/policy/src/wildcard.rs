//! Text with `*` and `?`, matched against one name or word.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Atom {
    Byte(u8),
    /// Any text, or none.
    Star,
    /// One character.
    One,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Wildcard(Vec<Atom>);

impl Wildcard {
    /// Reads `*`, `?` and backslash escapes.
    pub(crate) fn parse(glob: &str) -> Self {
        let mut wildcard = Self(Vec::with_capacity(glob.len()));
        let mut bytes = glob.bytes();
        while let Some(byte) = bytes.next() {
            match byte {
                b'*' => wildcard.push_star(),
                b'?' => wildcard.0.push(Atom::One),
                b'\\' => wildcard.0.push(Atom::Byte(bytes.next().unwrap_or(b'\\'))),
                _ => wildcard.0.push(Atom::Byte(byte)),
            }
        }
        wildcard
    }

    pub(crate) fn push_text(&mut self, text: &str) {
        self.0.extend(text.bytes().map(Atom::Byte));
    }

    pub(crate) fn push_star(&mut self) {
        if !self.ends_with_star() {
            self.0.push(Atom::Star);
        }
    }

    pub(crate) fn ends_with_star(&self) -> bool {
        self.0.last() == Some(&Atom::Star)
    }

    pub(crate) fn is_star(&self) -> bool {
        self.0 == [Atom::Star]
    }

    pub(crate) fn is_literal(&self) -> bool {
        self.0.iter().all(|atom| matches!(atom, Atom::Byte(_)))
    }

    /// Whether it is some text, one `*`, and some text.
    pub(crate) fn has_one_star(&self) -> bool {
        self.0.iter().filter(|atom| !matches!(atom, Atom::Byte(_))).eq([&Atom::Star])
    }

    /// Whether every match has this byte.
    pub(crate) fn holds(&self, byte: u8) -> bool {
        self.0.contains(&Atom::Byte(byte))
    }

    /// The text before the first wildcard.
    pub(crate) fn prefix(&self) -> impl Iterator<Item = u8> {
        self.0.iter().map_while(as_byte)
    }

    /// The text after the last wildcard, backwards.
    pub(crate) fn reversed_suffix(&self) -> impl Iterator<Item = u8> {
        self.0.iter().rev().map_while(as_byte)
    }

    pub(crate) fn prefix_text(&self) -> String {
        String::from_utf8_lossy(&self.prefix().collect::<Vec<_>>()).into_owned()
    }

    pub(crate) fn matches(&self, text: &[u8]) -> bool {
        let (mut atoms, mut text) = (self.0.as_slice(), text);
        // Only the latest star ever needs to take more, so there is no exponential case.
        let mut retry: Option<(&[Atom], &[u8])> = None;
        loop {
            (atoms, text) = match (atoms, text) {
                ([], []) | ([Atom::Star], _) => return true,
                ([Atom::Star, rest @ ..], _) => *retry.insert((rest, text)),
                ([Atom::Byte(wanted), rest @ ..], [byte, after @ ..]) if wanted == byte => (rest, after),
                ([Atom::One, rest @ ..], [_, after @ ..]) => (rest, skip_continuation(after)),
                _ => match retry {
                    Some((rest, [_, after @ ..])) => *retry.insert((rest, after)),
                    _ => return false,
                },
            };
        }
    }

    /// Whether it could match some text that starts with `prefix` and ends with `suffix`. It may err towards yes.
    pub(crate) fn may_match(&self, prefix: &str, suffix: &str) -> bool {
        (!self.is_literal() || self.0.len() >= prefix.len() + suffix.len())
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
        let bytes = self.0.iter().flat_map(|atom| match *atom {
            Atom::Byte(byte) => vec![byte],
            Atom::One => vec![0],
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
