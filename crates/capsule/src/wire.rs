//! The frames that a host and a guest exchange. `docs/wire.md` is the specification.
//!
//! A frame is a 32-bit big-endian length, then that many bytes of UTF-8 JSON: an object with one key, its type.

use std::borrow::Cow;
use std::io::{self, Read};

use bailiwick_policy::Request;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Stream;

/// The version of the protocol.
pub const VERSION: u32 = 1;
/// The descriptor on which a guest finds its socket.
pub const DESCRIPTOR: u8 = 3;
/// The most bytes of JSON in a frame.
pub const MAX_FRAME: usize = 64 << 20;
/// How many items of a stream a guest may send before the host asks for more.
pub const WINDOW: u32 = 32;

const HEADER: usize = size_of::<u32>();
const READ_SIZE: usize = 256 << 10;
/// The faster way of escaping reserves six times the length.
const LONG_TEXT: std::ops::Range<usize> = 1 << 10..16 << 20;

/// A frame from the host.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum ToGuest<'a> {
    /// The first frame. `setup` is whatever the launcher has to tell its guest.
    Hello { version: u32, setup: Cow<'a, Value> },
    /// Run a tool.
    Call { id: u64, tool: Cow<'a, str>, input: Cow<'a, Value> },
    /// Stop a call. The guest acknowledges at once, and ends the call when the tool has stopped.
    Cancel { id: u64 },
    /// A call may send this many more items.
    More { id: u64, items: u32 },
    /// The answer to an ask: `error` if it failed, else `value`.
    Reply {
        ask: u64,
        #[serde(default)]
        value: Value,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
}

/// A frame from the guest. `id` is the call that it belongs to.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum ToHost {
    /// The first frame.
    Hello { version: u32 },
    /// Ends a call with its result.
    Result {
        id: u64,
        #[serde(default)]
        value: Value,
    },
    /// One item of a streamed result.
    Item {
        id: u64,
        #[serde(default)]
        value: Value,
    },
    /// Ends a call whose result is its items.
    End { id: u64 },
    /// Ends a call that failed.
    Error { id: u64, fault: Box<Fault> },
    /// Acknowledges a cancel.
    Cancelled { id: u64 },
    /// Text that a call printed.
    Output { id: u64, stream: Stream, text: String },
    /// Calls back to the host. `ask` is the guest's own number for the reply.
    Ask {
        id: u64,
        ask: u64,
        method: String,
        #[serde(default)]
        input: Value,
    },
}

/// What a guest says of a call that failed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Fault {
    /// What went wrong.
    pub message: String,
    /// Where, for the tool's author.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<String>,
    /// What the tool was trying, so that the host can say whether the policy is what stopped it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<Request>,
}

/// A frame that is longer than [`MAX_FRAME`].
#[derive(Debug, thiserror::Error)]
#[error("{0} bytes are more than the 64 MiB that one message may hold")]
pub(crate) struct TooLong(usize);

/// Reads JSON that JavaScript may have written. There, a string that was cut inside an emoji has an escape that is no
/// Unicode. Each such half is read as U+FFFD.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    // For long text, this check of the whole is several times faster than serde_json's of each string.
    let Ok(text) = simdutf8::basic::from_utf8(json) else { return serde_json::from_slice(json) };
    serde_json::from_str(text).or_else(|_| serde_json::from_slice(&without_halves(json)))
}

fn without_halves(json: &[u8]) -> Vec<u8> {
    let (mut mended, mut at) = (json.to_vec(), 0);
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
    };
    while let Some(byte) = json.get(at) {
        at += match (unit(at), unit(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 12,
            (Some(0xd800..=0xdfff), _) => mended.splice(at..at + 6, *br"\ufffd").count(),
            _ => 1 + usize::from(*byte == b'\\'),
        };
    }
    mended
}

pub(crate) fn encode(frame: &impl Serialize) -> Result<Vec<u8>, TooLong> {
    framed(|bytes| write_plainly(bytes, frame))
}

/// [`ToGuest::Call`], whose input may be megabytes of text.
pub(crate) fn encode_call(id: u64, tool: &str, input: &Value) -> Result<Vec<u8>, TooLong> {
    framed(|bytes| {
        bytes.extend(br#"{"call":{"id":"#);
        write_plainly(bytes, &id);
        bytes.extend(br#","tool":"#);
        write_plainly(bytes, &tool);
        bytes.extend(br#","input":"#);
        write_value(bytes, input);
        bytes.extend(b"}}");
    })
}

fn framed(write: impl FnOnce(&mut Vec<u8>)) -> Result<Vec<u8>, TooLong> {
    let mut bytes = Vec::with_capacity(128);
    bytes.extend([0; HEADER]);
    write(&mut bytes);
    let length = bytes.len() - HEADER;
    let header = u32::try_from(length).ok().filter(|_| length <= MAX_FRAME).ok_or(TooLong(length))?;
    bytes.splice(..HEADER, header.to_be_bytes());
    Ok(bytes)
}

fn write_plainly(bytes: &mut Vec<u8>, value: &impl Serialize) {
    // Frames hold only strings, numbers and `Value`s, and a `Vec` takes all that it is given.
    let _ = serde_json::to_writer(bytes, value);
}

/// serde_json escapes a byte at a time, which for long text is most of what a call costs the host.
fn write_value(bytes: &mut Vec<u8>, value: &Value) {
    match value {
        Value::String(text) if LONG_TEXT.contains(&text.len()) => json_escape_simd::escape_into(text, bytes),
        Value::Object(members) if !members.is_empty() => {
            for (index, (key, member)) in members.iter().enumerate() {
                bytes.push(if index == 0 { b'{' } else { b',' });
                write_plainly(bytes, key);
                bytes.push(b':');
                write_value(bytes, member);
            }
            bytes.push(b'}');
        }
        other => write_plainly(bytes, other),
    }
}

/// Cuts a stream of bytes into frames. It grows with the bytes that have come, never with a promised length.
#[derive(Debug, Default)]
pub(crate) struct Deframer {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Deframer {
    /// Reads once, and gives the number of bytes: 0 at the end of the stream.
    pub(crate) fn fill(&mut self, mut source: impl Read) -> io::Result<usize> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.end == 0 && self.buffer.len() > MAX_FRAME / 8 {
            self.buffer = Vec::new();
        }
        if self.buffer.len() < self.end + READ_SIZE / 4 {
            self.buffer.resize(self.end + READ_SIZE, 0);
        }
        let count = source.read(self.buffer.get_mut(self.end..).unwrap_or_default())?;
        self.end += count;
        Ok(count)
    }

    /// Whether anything has come after the next frame.
    pub(crate) fn has_second(&self) -> bool {
        let unread = self.buffer.get(self.start..self.end).and_then(<[u8]>::split_first_chunk);
        unread.is_some_and(|(header, rest)| rest.len() > u32::from_be_bytes(*header) as usize)
    }

    /// The JSON of the next frame, if all of it has come.
    pub(crate) fn take(&mut self) -> Result<Option<&[u8]>, TooLong> {
        let unread = self.buffer.get(self.start..self.end).unwrap_or_default();
        let Some((header, rest)) = unread.split_first_chunk() else { return Ok(None) };
        let length = u32::from_be_bytes(*header) as usize;
        if length > MAX_FRAME {
            return Err(TooLong(length));
        }
        Ok(rest.get(..length).inspect(|_| self.start += HEADER + length))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_call_is_written_as_serde_would(id: u64, key in "(?s).{0,9}", text in "[\\x00-\\x7fé🦀]{0,3000}") {
            let input = serde_json::json!({ key.as_str(): { "text": text, "empty": {} }, "list": [text, 1.5] });
            let frame = ToGuest::Call { id, tool: key.as_str().into(), input: Cow::Borrowed(&input) };
            prop_assert_eq!(encode_call(id, &key, &input).unwrap(), encode(&frame).unwrap());
        }

        #[test]
        fn frames_survive_any_chunking(texts in prop::collection::vec(".{0,40}", 0..8), chunk in 1..50_usize) {
            let bytes: Vec<u8> = texts.iter().flat_map(|text| encode(text).unwrap()).collect();
            let (mut deframer, mut seen) = (Deframer::default(), Vec::<String>::new());
            for piece in bytes.chunks(chunk) {
                deframer.fill(piece).unwrap();
                while let Some(json) = deframer.take().unwrap() {
                    seen.push(serde_json::from_slice(json).unwrap());
                }
            }
            prop_assert_eq!(seen, texts);
        }
    }
}
