//! Text to tree.
//!
//! serde_yaml has no spans, but it lends out the strings that it can take from the text unchanged, and such a
//! string's address is its position. By itself it would also ignore `<<`, keep the last of two equal keys,
//! expand aliases without bound and forget that `1.10` was not typed as `1.1`.

use std::collections::HashSet;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, Visitor};
use serde_json::Number;

use super::{Entry, Fault, Meaning, Node, Value, brackets, surrogates};
use crate::diagnostic::Problem;

const MAX_DEPTH: usize = 64;
const MAX_EXPANDED_SIZE: usize = 16 << 20;
/// What each value counts towards the expanded size, beside its text.
const VALUE_SIZE: usize = 16;

/// The tree, unless the text is not YAML, and the faults found either way.
pub(crate) fn parse(text: &str) -> (Option<Node>, Vec<Fault>) {
    match build(surrogates::join(text).as_deref().unwrap_or(text)) {
        Ok(mut root) => {
            let mut faults = Vec::new();
            settle_keys(&mut root, &mut faults);
            (Some(root), faults)
        }
        Err(fault) => (None, vec![fault]),
    }
}

fn build(text: &str) -> Result<Node, Fault> {
    if let Some(at) = brackets::find_runaway(text) {
        return Err(Fault { at, problem: too_deep() });
    }
    let mut builder =
        Builder { text, last: 0, key_end: None, depth: 0, size: 0, respell: false, refusal: None };
    let mut root = (&mut builder)
        .deserialize(serde_yaml::Deserializer::from_str(text))
        .map_err(|error| explain(text, &error, builder.refusal.take()))?;
    if builder.respell {
        Respell { text, node: &mut root }
            .deserialize(serde_yaml::Deserializer::from_str(text))
            .map_err(|error| explain(text, &error, None))?;
    }
    Ok(root)
}

fn too_deep() -> Problem {
    Problem::new("too-deep", format!("values nest more than {MAX_DEPTH} levels deep"), "flatten them")
}

fn explain(text: &str, error: &serde_yaml::Error, refusal: Option<Problem>) -> Fault {
    // libyaml gives this fault no location.
    if error.to_string().starts_with("control characters")
        && let Some(at) = text.find(|letter: char| letter.is_control() && !"\t\n\r\u{85}".contains(letter))
    {
        let fix = "remove it; text that is pasted from a terminal may hold colour codes";
        return Fault { at, problem: Problem::new("syntax", "YAML allows no control character", fix) };
    }
    let at = error.location().map_or(0, |location| text.floor_char_boundary(location.index()));
    let problem = refusal.unwrap_or_else(|| {
        let full = error.to_string();
        let message = full.split(" at line ").next().unwrap_or(&full);
        let (before, after) = text.split_at(at);
        let line = before.rsplit('\n').next().unwrap_or_default();
        let fix = if message.contains("repetition limit") {
            return too_large();
        } else if message.contains("more than one document") {
            "keep one document in a file: remove the `---` line between them"
        } else if text.contains(":\u{a0}") || line.contains('\u{a0}') {
            "replace the no-break spaces with ordinary ones"
        } else if after.starts_with('`') {
            "remove the code fence, or put a value that starts with a backtick in quotes"
        } else if after.starts_with('\t') || line.contains('\t') {
            "indent with spaces, not tabs"
        } else if line.contains("${") || line.ends_with('$') {
            "inside [ ] or { }, put a value that holds `${...}` in quotes"
        } else if after.starts_with('*') || line.ends_with('*') {
            "put a value that starts with `*` in quotes"
        } else {
            "check the indentation and the closing quotes and brackets; quote a value that holds `: `"
        };
        Problem::new("syntax", format!("this is not valid YAML: {message}"), fix)
    });
    Fault { at, problem }
}

fn too_large() -> Problem {
    Problem::new("too-large", "the file expands to more than 16 MiB", "use fewer aliases, or split it up")
}

/// Where `part` starts, if it is a slice of `text`.
fn offset_in(text: &str, part: &str) -> Option<usize> {
    part.as_ptr().addr().checked_sub(text.as_ptr().addr()).filter(|offset| *offset <= text.len())
}

struct Builder<'t> {
    text: &'t str,
    /// The offset of the last string whose offset is known.
    last: usize,
    /// Where the key of the value being read ends, if that is known.
    key_end: Option<usize>,
    depth: usize,
    size: usize,
    /// Whether some number, boolean or null may have been typed in another way than it prints.
    respell: bool,
    refusal: Option<Problem>,
}

impl Builder<'_> {
    fn refuse<T, E: de::Error>(&mut self, problem: Problem) -> Result<T, E> {
        self.refusal = Some(problem);
        Err(E::custom("refused"))
    }

    fn scalar<E: de::Error>(&mut self, text: String, meaning: Meaning) -> Result<Node, E> {
        self.key_end = None;
        self.spend(text.len())?;
        Ok(Node { at: self.last, value: Value::Scalar(text, meaning) })
    }

    fn spend<E: de::Error>(&mut self, bytes: usize) -> Result<(), E> {
        self.size += bytes + VALUE_SIZE;
        if self.size > MAX_EXPANDED_SIZE { self.refuse(too_large()) } else { Ok(()) }
    }

    /// A scalar that reached us without its text. Usually `printed` is what follows its key.
    fn converted<E: de::Error>(&mut self, printed: String, meaning: Meaning) -> Result<Node, E> {
        let typed = self.key_end.and_then(|end| self.text.get(end..)).and_then(|rest| {
            let value = rest.trim_start_matches(['"', '\'']).strip_prefix(':')?.trim_start_matches(' ');
            let after = value.strip_prefix(printed.as_str())?;
            (after.is_empty() || after.starts_with([' ', '\n', ',', '}'])).then_some(value)
        });
        match typed.and_then(|value| offset_in(self.text, value)) {
            Some(at) => self.last = at,
            None => self.respell = true,
        }
        self.scalar(printed, meaning)
    }

    fn number<E: de::Error>(&mut self, number: Option<Number>) -> Result<Node, E> {
        match number {
            Some(number) => self.converted(number.to_string(), Meaning::Number(number)),
            None => {
                self.respell = true;
                self.scalar(String::new(), Meaning::Text)
            }
        }
    }

    fn descend<E: de::Error>(&mut self) -> Result<(), E> {
        self.key_end = None;
        self.depth += 1;
        if self.depth > MAX_DEPTH { self.refuse(too_deep()) } else { self.spend(0) }
    }
}

impl<'t> DeserializeSeed<'t> for &mut Builder<'t> {
    type Value = Node;

    fn deserialize<D: Deserializer<'t>>(self, deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'t> Visitor<'t> for &mut Builder<'t> {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value")
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'t str) -> Result<Node, E> {
        self.last = offset_in(self.text, text).unwrap_or(self.last);
        self.visit_str(text)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        self.scalar(text.to_owned(), Meaning::Text)
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Node, E> {
        self.converted(flag.to_string(), Meaning::Bool(flag))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Node, E> {
        self.number(Some(number.into()))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Node, E> {
        self.number(Some(number.into()))
    }

    fn visit_u128<E: de::Error>(self, _: u128) -> Result<Node, E> {
        self.number(None)
    }

    fn visit_i128<E: de::Error>(self, _: i128) -> Result<Node, E> {
        self.number(None)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Node, E> {
        self.number(Number::from_f64(number))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Node, E> {
        self.scalar(String::new(), Meaning::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Node, E> {
        self.visit_unit()
    }

    fn visit_enum<A: EnumAccess<'t>>(self, _: A) -> Result<Node, A::Error> {
        let message = "YAML reads a value that starts with `!` as a tag";
        self.refuse(Problem::new("syntax", message, "put the value in quotes"))
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut access: A) -> Result<Node, A::Error> {
        let at = self.last;
        self.descend()?;
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(&mut *self)? {
            items.push(item);
        }
        self.depth -= 1;
        Ok(Node { at: items.first().map_or(at, |first| first.at), value: Value::List(items) })
    }

    fn visit_map<A: MapAccess<'t>>(self, mut access: A) -> Result<Node, A::Error> {
        let at = self.last;
        self.descend()?;
        let mut entries = Vec::new();
        while let Some((key, key_at)) = access.next_key_seed(Spelling(self.text))? {
            self.spend(key.len())?;
            self.last = key_at.unwrap_or(self.last);
            self.key_end = key_at.map(|at| at + key.len());
            entries.push(Entry { key, at: self.last, node: access.next_value_seed(&mut *self)? });
        }
        self.depth -= 1;
        Ok(Node { at: entries.first().map_or(at, |first| first.at), value: Value::Map(entries) })
    }
}

/// Reads any scalar as typed, with its offset in the text where that is known.
struct Spelling<'t>(&'t str);

impl<'t> DeserializeSeed<'t> for Spelling<'t> {
    type Value = (String, Option<usize>);

    fn deserialize<D: Deserializer<'t>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'t> Visitor<'t> for Spelling<'t> {
    type Value = (String, Option<usize>);

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a key that is text")
    }

    fn visit_borrowed_str<E>(self, text: &'t str) -> Result<Self::Value, E> {
        Ok((text.to_owned(), offset_in(self.0, text)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok((text.to_owned(), None))
    }
}

/// A second walk, which knows from the tree where the scalars are and so can ask for them as text.
struct Respell<'t, 'n> {
    text: &'t str,
    node: &'n mut Node,
}

impl<'t> DeserializeSeed<'t> for Respell<'t, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'t>>(self, deserializer: D) -> Result<(), D::Error> {
        let Value::Scalar(text, _) = &mut self.node.value else { return deserializer.deserialize_any(self) };
        let (typed, at) = Spelling(self.text).deserialize(deserializer)?;
        self.node.at = at.filter(|_| !typed.is_empty()).unwrap_or(self.node.at);
        *text = typed;
        Ok(())
    }
}

impl<'t> Visitor<'t> for Respell<'t, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list or a map")
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut access: A) -> Result<(), A::Error> {
        if let Value::List(items) = &mut self.node.value {
            for node in items {
                access.next_element_seed(Respell { text: self.text, node })?;
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'t>>(self, mut access: A) -> Result<(), A::Error> {
        if let Value::Map(entries) = &mut self.node.value {
            for Entry { node, .. } in entries {
                access.next_entry_seed(Spelling(self.text), Respell { text: self.text, node })?;
            }
        }
        Ok(())
    }
}

/// Reports repeated keys and carries out `<<` merges, leaving each key once.
fn settle_keys(node: &mut Node, faults: &mut Vec<Fault>) {
    let entries = match &mut node.value {
        Value::Scalar(..) => return,
        Value::List(items) => return items.iter_mut().for_each(|item| settle_keys(item, faults)),
        Value::Map(entries) => entries,
    };
    entries.iter_mut().for_each(|entry| settle_keys(&mut entry.node, faults));
    if is_plainly_settled(entries) {
        return;
    }
    let mut seen = HashSet::new();
    entries.retain(|Entry { key, at, .. }| {
        let is_first = seen.insert(key.clone());
        if !is_first {
            let problem =
                Problem::new("duplicate-key", format!("`{key}` is given twice"), "keep one of them");
            faults.push(Fault { at: *at, problem });
        }
        is_first
    });
    let Some(merge) = entries.extract_if(.., |entry| entry.key == "<<").next() else { return };
    for source in merge.node.one_or_many() {
        match source.as_map() {
            Some(more) => entries.extend(more.iter().filter(|entry| seen.insert(entry.key.clone())).cloned()),
            None => faults.push(Fault { at: merge.at, problem: source.mismatch("a map to merge") }),
        }
    }
}

/// Nearly every map is small and clean, and needs no set to prove it.
fn is_plainly_settled(entries: &[Entry]) -> bool {
    let is_new = |(index, entry): (usize, &Entry)| {
        entry.key != "<<" && entries.iter().take(index).all(|earlier| earlier.key != entry.key)
    };
    entries.len() <= 16 && entries.iter().enumerate().all(is_new)
}
