//! Finding a secret that has been escaped. Encoders differ in which characters they escape, so each may be or not.

/// The most bytes that one byte of a secret is spelt in, as by `\u0001`.
pub(super) const GROWTH: usize = 6;
/// The characters that JSON has a short escape for.
const SHORT: &str = "\"\\/\n\r\t\u{8}\u{c}";

#[derive(Clone, Copy)]
pub(super) enum Spelling {
    Plain,
    Json,
    Url,
}

/// How a text starts.
pub(super) enum Start {
    /// With what was looked for, in this many bytes.
    Whole(usize),
    /// With a part of it, and then it ends.
    Cut,
    Other,
}

impl Spelling {
    pub(super) const ALL: [Self; 3] = [Self::Plain, Self::Json, Self::Url];

    /// The text with `mask` for each place where the secret is spelt this way.
    pub(super) fn replace(self, text: String, secret: &str, mask: &str) -> String {
        let may_be_there = match self {
            Self::Plain if text.contains(secret) => return text.replace(secret, mask),
            Self::Plain => false,
            Self::Json if secret.contains(|letter| SHORT.contains(letter)) => text.contains('\\'),
            Self::Json => text.contains(r"\u"),
            Self::Url => text.contains('%') || (secret.contains(' ') && text.contains('+')),
        };
        if !may_be_there {
            return text;
        }
        let (first, escapes) =
            (secret.as_bytes().first(), self.escapes(secret.chars().next().unwrap_or_default()));
        let may_start = |rest: &[u8]| {
            let is_escape =
                |escape: &String| !matches!(begins(rest, escape, u8::eq_ignore_ascii_case), Start::Other);
            rest.first() == first
                || (rest.first().is_some_and(|byte| self.marks(*byte)) && escapes.iter().any(is_escape))
        };
        let (mut masked, mut done) = (String::new(), 0);
        for at in 0..text.len() {
            let rest = text.as_bytes().get(at..).unwrap_or_default();
            if at >= done
                && may_start(rest)
                && let Start::Whole(length) = self.start(secret, rest)
            {
                masked.extend([text.get(done..at).unwrap_or_default(), mask]);
                done = at + length;
            }
        }
        if done == 0 { text } else { masked + text.get(done..).unwrap_or_default() }
    }

    /// Whether `text` starts with the secret.
    pub(super) fn start(self, secret: &str, text: &[u8]) -> Start {
        let mut length = 0;
        for letter in secret.chars() {
            let rest = text.get(length..).unwrap_or_default();
            let escapes = rest.first().filter(|byte| self.marks(**byte)).map(|_| self.escapes(letter));
            let mut escaped =
                escapes.iter().flatten().map(|escape| begins(rest, escape, u8::eq_ignore_ascii_case));
            let found = escaped.find(|start| !matches!(start, Start::Other));
            match found.unwrap_or_else(|| begins(rest, letter.encode_utf8(&mut [0; 4]), u8::eq)) {
                Start::Whole(bytes) => length += bytes,
                other => return other,
            }
        }
        Start::Whole(length)
    }

    /// Whether an escape can start with this byte.
    fn marks(self, byte: u8) -> bool {
        matches!((self, byte), (Self::Json, b'\\') | (Self::Url, b'%' | b'+'))
    }

    fn escapes(self, letter: char) -> Vec<String> {
        let (short, long) = match self {
            Self::Plain => return Vec::new(),
            Self::Json => {
                let short = SHORT.chars().zip("\"\\/nrtbf".chars()).find(|(own, _)| *own == letter);
                let long =
                    letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
                (short.map(|(_, code)| format!("\\{code}")), long)
            }
            Self::Url => {
                let long =
                    letter.encode_utf8(&mut [0; 4]).bytes().map(|byte| format!("%{byte:02x}")).collect();
                ((letter == ' ').then(|| "+".to_owned()), long)
            }
        };
        short.into_iter().chain([long]).collect()
    }
}

fn begins(text: &[u8], start: &str, is_same: fn(&u8, &u8) -> bool) -> Start {
    match text.iter().zip(start.as_bytes()).all(|(one, other)| is_same(one, other)) {
        true if text.len() < start.len() => Start::Cut,
        true => Start::Whole(start.len()),
        false => Start::Other,
    }
}
