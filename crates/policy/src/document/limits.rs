//! Caps on memory, processes and time, and their units.

use std::fmt;
use std::time::Duration;

use serde::de::{Error, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Caps on what a confined command and all that it starts may use.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a map of `memory`, `processes` and `wall`")]
pub struct Limits {
    /// Bytes of memory, written as a number or like `2GiB` or `500MB`.
    #[serde(deserialize_with = "memory", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(schema_with = "super::schema::amount"))]
    pub memory: Option<u64>,
    /// How many processes and threads may exist at once.
    #[serde(deserialize_with = "processes", skip_serializing_if = "Option::is_none")]
    pub processes: Option<u32>,
    /// Time on the clock, written in seconds or like `90s`, `30m` or `1h 30m`.
    #[serde(
        deserialize_with = "wall",
        serialize_with = "write_wall",
        skip_serializing_if = "Option::is_none"
    )]
    #[cfg_attr(feature = "schema", schemars(schema_with = "super::schema::amount"))]
    pub wall: Option<Duration>,
}

impl Limits {
    pub(crate) fn lowest(self, other: Self) -> Self {
        fn lower<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
            one.into_iter().chain(other).min()
        }
        Self {
            memory: lower(self.memory, other.memory),
            processes: lower(self.processes, other.processes),
            wall: lower(self.wall, other.wall),
        }
    }
}

/// A quantity above zero, written as a number or as text with a unit.
struct Amount<T> {
    expected: &'static str,
    parse: fn(&str) -> Option<T>,
}

impl<T: Default + PartialEq> Amount<T> {
    fn read<E: Error>(&self, text: &str, found: Unexpected<'_>) -> Result<Option<T>, E> {
        let amount = (self.parse)(text.trim()).filter(|amount| *amount != T::default());
        amount.map(Some).ok_or_else(|| E::invalid_value(found, &self.expected))
    }
}

impl<T: Default + PartialEq> Visitor<'_> for Amount<T> {
    type Value = Option<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.expected)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
        self.read(&number.to_string(), Unexpected::Unsigned(number))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Self::Value, E> {
        self.read(&number.to_string(), Unexpected::Signed(number))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        self.read(text, Unexpected::Str(text))
    }
}

fn memory<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    deserializer.deserialize_any(Amount {
        expected: "a size above zero, such as 2GiB or 500MB",
        parse: |text| text.parse().ok().map(|size: bytesize::ByteSize| size.as_u64()),
    })
}

fn processes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u32>, D::Error> {
    deserializer.deserialize_any(Amount { expected: "a count above zero", parse: |text| text.parse().ok() })
}

fn wall<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    deserializer.deserialize_any(Amount {
        expected: "a time above zero, such as 90s, 30m or 2h",
        // humantime reads `M` as months, which nobody who caps a command means.
        parse: |text| match text.parse() {
            Ok(seconds) => Some(Duration::from_secs(seconds)),
            Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
        },
    })
}

fn write_wall<S: Serializer>(wall: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
    wall.map(|wall| humantime::format_duration(wall).to_string()).serialize(serializer)
}
