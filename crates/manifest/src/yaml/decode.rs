//! Tree to typed value: a serde deserializer that reports every unknown key and knows where it is.

use std::cell::RefCell;
use std::fmt;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, IntoDeserializer, Visitor};

use super::{Entry, Fault, Meaning, Node, Value};
use crate::diagnostic::{Problem, nearest, suggest};
use crate::reader::MAX_DIAGNOSTICS;

/// The value, unless a fault of type stopped it, and every fault seen on the way.
pub(crate) fn decode<T: DeserializeOwned>(node: &Node) -> (Option<T>, Vec<Fault>) {
    let faults = RefCell::default();
    let result = T::deserialize(Decoder { node, faults: &faults });
    let mut faults = faults.into_inner();
    let value = result.map_err(|error| {
        if !error.is_reported {
            faults.push(Fault { at: error.at.unwrap_or(node.at), problem: error.problem });
        }
    });
    (value.ok(), faults)
}

#[derive(Debug, thiserror::Error)]
#[error("{}", problem.message)]
struct Error {
    problem: Problem,
    /// Set by the innermost node that the error passes through.
    at: Option<usize>,
    missing: Option<&'static str>,
    /// A missing key that is there under a misspelt name is one fault, not two.
    is_reported: bool,
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self { problem, at: None, missing: None, is_reported: false }
    }
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Problem::from_sentence(&message.to_string()).into()
    }

    fn invalid_type(found: de::Unexpected<'_>, wanted: &dyn de::Expected) -> Self {
        Problem::new(
            "wrong-type",
            format!("expected {wanted}, found {found}"),
            format!("write {wanted} here"),
        )
        .into()
    }

    fn invalid_value(found: de::Unexpected<'_>, wanted: &dyn de::Expected) -> Self {
        Problem::invalid(format!("expected {wanted}, found {found}"), format!("write {wanted} here")).into()
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Problem::invalid(format!("`{word}` is not a valid choice"), suggest(word, known)).into()
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Problem::unknown_key(key, known).into()
    }

    fn missing_field(key: &'static str) -> Self {
        Self { missing: Some(key), ..Problem::missing_key(key).into() }
    }

    fn duplicate_field(key: &'static str) -> Self {
        let message = format!("`{key}` is given twice, under two spellings");
        Problem::new("duplicate-key", message, "keep one of them").into()
    }
}

#[derive(Clone, Copy)]
struct Decoder<'n> {
    node: &'n Node,
    faults: &'n RefCell<Vec<Fault>>,
}

impl<'n> Decoder<'n> {
    fn here<T>(self, result: Result<T, Error>) -> Result<T, Error> {
        result.map_err(|error| Error { at: error.at.or(Some(self.node.at)), ..error })
    }

    fn mismatch<T>(self, wanted: &str) -> Result<T, Error> {
        self.here(Err(self.node.mismatch(wanted).into()))
    }

    fn map<V: Visitor<'n>>(
        self,
        entries: impl Iterator<Item = &'n Entry>,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let pairs = entries.map(|entry| (entry.key.as_str(), Self { node: &entry.node, ..self }));
        self.here(visitor.visit_map(MapDeserializer::new(pairs)))
    }

    fn list<V: Visitor<'n>>(self, items: &'n [Node], visitor: V) -> Result<V::Value, Error> {
        self.here(visitor.visit_seq(SeqDeserializer::new(items.iter().map(|node| Self { node, ..self }))))
    }

    fn number<V: Visitor<'n>>(self, wanted: &str, visitor: V) -> Result<V::Value, Error> {
        de::Deserializer::deserialize_any(self, visitor).or_else(|_| self.mismatch(wanted))
    }
}

impl<'n> IntoDeserializer<'n, Error> for Decoder<'n> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'n> de::Deserializer<'n> for Decoder<'n> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'n>>(self, visitor: V) -> Result<V::Value, Error> {
        self.here(match &self.node.value {
            Value::Scalar(text, Meaning::Text) => visitor.visit_borrowed_str(text),
            Value::Scalar(_, Meaning::Null) => visitor.visit_unit(),
            Value::Scalar(_, Meaning::Bool(flag)) => visitor.visit_bool(*flag),
            Value::Scalar(_, Meaning::Number(number)) => match (number.as_u64(), number.as_i64()) {
                (Some(whole), _) => visitor.visit_u64(whole),
                (_, Some(whole)) => visitor.visit_i64(whole),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::List(items) => self.list(items, visitor),
            Value::Map(entries) => self.map(entries.iter(), visitor),
        })
    }

    fn deserialize_str<V: Visitor<'n>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.as_str() {
            Some(text) => self.here(visitor.visit_borrowed_str(text)),
            None => self.mismatch("text"),
        }
    }

    fn deserialize_string<V: Visitor<'n>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bool<V: Visitor<'n>>(self, visitor: V) -> Result<V::Value, Error> {
        self.node
            .as_bool()
            .map_or_else(|| self.mismatch("`true` or `false`"), |flag| visitor.visit_bool(flag))
    }

    fn deserialize_u16<V: Visitor<'n>>(self, visitor: V) -> Result<V::Value, Error> {
        self.number("a whole number up to 65535", visitor)
    }

    fn deserialize_u32<V: Visitor<'n>>(self, visitor: V) -> Result<V::Value, Error> {
        self.number("a whole number", visitor)
    }

    fn deserialize_f64<V: Visitor<'n>>(self, visitor: V) -> Result<V::Value, Error> {
        self.number("a number", visitor)
    }

    fn deserialize_option<V: Visitor<'n>>(self, visitor: V) -> Result<V::Value, Error> {
        self.here(if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) })
    }

    fn deserialize_newtype_struct<V: Visitor<'n>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        self.here(visitor.visit_newtype_struct(self))
    }

    fn deserialize_seq<V: Visitor<'n>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.as_list() {
            Some(items) => self.list(items, visitor),
            None if self.node.is_null() => self.list(&[], visitor),
            None => self.mismatch("a list"),
        }
    }

    fn deserialize_map<V: Visitor<'n>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.as_map() {
            Some(entries) => self.map(entries.iter(), visitor),
            None if self.node.is_null() => self.map([].iter(), visitor),
            None => self.mismatch("a map of keys and values"),
        }
    }

    fn deserialize_struct<V: Visitor<'n>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Some(entries) = self.node.as_map() else { return self.deserialize_map(visitor) };
        let is_known = |entry: &&Entry| fields.contains(&entry.key.as_str());
        let mut unknown = entries.iter().filter(|entry| !is_known(entry));
        let faults = unknown
            .clone()
            .map(|entry| Fault { at: entry.at, problem: Problem::unknown_key(&entry.key, fields) });
        self.faults.borrow_mut().extend(faults.take(MAX_DIAGNOSTICS));
        self.map(entries.iter().filter(is_known), visitor).map_err(|mut error| {
            if let Some(missing) = error.missing.take() {
                error.is_reported = unknown.any(|entry| nearest(&entry.key, [missing]).is_some());
            }
            error
        })
    }

    fn deserialize_enum<V: Visitor<'n>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.node.as_str() {
            Some(word) => self.here(visitor.visit_enum(word.into_deserializer())),
            None => self.mismatch(&format!("one of `{}`", variants.join("`, `"))),
        }
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'n>>
        i8 i16 i32 i64 u8 u64 f32 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}
