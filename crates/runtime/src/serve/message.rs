//! Requests and responses, as a handler has them.

use std::net::SocketAddr;
use std::{fmt, io};

use serde_json::{Value, json};

/// A request that has been let in, without the server's token.
#[derive(Debug, Clone)]
pub struct Request {
    /// In upper case.
    pub method: String,
    /// As it was sent, with its escapes.
    pub path: String,
    /// What follows the `?`.
    pub query: String,
    /// With their names in lower case.
    pub headers: Vec<(String, String)>,
    /// All of it.
    pub body: Vec<u8>,
    /// Who sent it.
    pub peer: SocketAddr,
}

impl Request {
    /// The first header of this name, which is given in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }
}

/// What a handler answers.
#[derive(Debug)]
#[must_use]
pub struct Response {
    /// From 200 to 599.
    pub status: u16,
    /// Those that frame the body, such as `content-length`, are the server's to set.
    pub headers: Vec<(String, String)>,
    /// What follows them.
    pub body: Body,
}

/// A response's body.
pub enum Body {
    /// All of it.
    Whole(Vec<u8>),
    /// Each part is sent as it comes. An error breaks the connection, so that the client knows of the loss.
    Parts(Box<dyn Iterator<Item = io::Result<Vec<u8>>> + Send>),
}

impl fmt::Debug for Body {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(bytes) => write!(formatter, "Whole({} bytes)", bytes.len()),
            Self::Parts(_) => formatter.write_str("Parts"),
        }
    }
}

impl Response {
    /// A JSON body.
    pub fn json(status: u16, body: &Value) -> Self {
        Self { status, headers: Vec::new(), body: Body::Whole(body.to_string().into_bytes()) }
            .with_header("content-type", "application/json")
    }

    /// `{"statusCode", "message"}`, as h3 shapes an error.
    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, &json!({ "statusCode": status, "message": message }))
    }

    /// The answer for a path that nothing serves.
    pub fn not_found() -> Self {
        Self::error(404, "no route has this path")
    }

    /// Adds a header.
    pub fn with_header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.to_owned(), value.into()));
        self
    }
}
