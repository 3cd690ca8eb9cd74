//! The short forms of a list. They are read by hand, because an untagged enum would lose the position and the
//! cause of a fault.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{FsRules, Grant, Rules};

/// A grant with no value (every entry commented out, say) grants nothing. It must not read as unmentioned,
/// which in a narrowing is no opinion.
pub(super) fn mentioned<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Grant>, D::Error> {
    Grant::deserialize(deserializer).map(Some)
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ByAccess {
    #[serde(skip_serializing_if = "Rules::is_empty")]
    any: Rules,
    write: Rules,
}

/// A value that can be written as rules, and perhaps in one more form.
trait Form: Sized {
    const EXPECTED: &str;

    fn from_rules(rules: Rules) -> Self;

    fn from_switch<E: Error>(on: bool) -> Result<Self, E> {
        Err(E::invalid_type(Unexpected::Bool(on), &Self::EXPECTED))
    }

    fn from_map<'de, A: MapAccess<'de>>(_: A) -> Result<Self, A::Error> {
        Err(A::Error::invalid_type(Unexpected::Map, &Self::EXPECTED))
    }
}

impl Form for Rules {
    const EXPECTED: &str = "a rule or a list of rules";

    fn from_rules(rules: Rules) -> Self {
        rules
    }
}

impl Form for Grant {
    const EXPECTED: &str = "a rule, a list of rules, true or false";

    fn from_rules(rules: Rules) -> Self {
        Self::Only(rules)
    }

    fn from_switch<E: Error>(on: bool) -> Result<Self, E> {
        Ok(if on { Self::Everything } else { Self::Only(Rules::default()) })
    }
}

impl Form for FsRules {
    const EXPECTED: &str = "a rule, a list of rules or `{write: [...]}`";

    fn from_rules(any: Rules) -> Self {
        Self { any, write: Rules::default() }
    }

    fn from_map<'de, A: MapAccess<'de>>(map: A) -> Result<Self, A::Error> {
        let ByAccess { any, write } = ByAccess::deserialize(MapAccessDeserializer::new(map))?;
        Ok(Self { any, write })
    }
}

struct FormVisitor<T>(std::marker::PhantomData<T>);

impl<'de, T: Form> Visitor<'de> for FormVisitor<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(T::EXPECTED)
    }

    fn visit_unit<E: Error>(self) -> Result<T, E> {
        Ok(T::from_rules(Rules::default()))
    }

    fn visit_none<E: Error>(self) -> Result<T, E> {
        self.visit_unit()
    }

    fn visit_bool<E: Error>(self, on: bool) -> Result<T, E> {
        T::from_switch(on)
    }

    fn visit_str<E: Error>(self, rule: &str) -> Result<T, E> {
        Ok(T::from_rules(Rules(vec![rule.to_owned()])))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, rules: A) -> Result<T, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(rules)).map(Rules).map(T::from_rules)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::from_map(map)
    }
}

macro_rules! deserialize_by_form {
    ($($form:ty),*) => {$(
        impl<'de> Deserialize<'de> for $form {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(FormVisitor(std::marker::PhantomData))
            }
        }
    )*};
}

deserialize_by_form!(Rules, Grant, FsRules);

impl Serialize for Grant {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Everything => serializer.serialize_bool(true),
            Self::Only(rules) => rules.serialize(serializer),
        }
    }
}

impl Serialize for FsRules {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.write.is_empty() {
            return self.any.serialize(serializer);
        }
        ByAccess { any: self.any.clone(), write: self.write.clone() }.serialize(serializer)
    }
}
