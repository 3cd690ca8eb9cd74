//! A secret that a request shows in order to be let in.

use percent_encoding::percent_decode_str;

use super::Request;

/// For clients that cannot set a header, such as `EventSource` and other services' webhooks.
const PARAMETER: &str = "access_token=";

/// BLAKE3's hashes compare in constant time, and so give away nothing of the token, not even its length.
#[derive(Clone, Copy)]
pub(crate) struct Token(blake3::Hash);

impl Token {
    pub(crate) fn new(text: &str) -> Self {
        Self(blake3::hash(text.trim().as_bytes()))
    }

    pub(crate) fn is_in(self, request: &Request) -> bool {
        request.headers.iter().any(|header| self.is_in_header(header))
            || request.query.split('&').any(|pair| self.is_in_pair(pair))
    }

    /// Keeps the token from whatever handles the request, and says whether it was there.
    pub(super) fn take_from(self, request: &mut Request) -> bool {
        let was_there = self.is_in(request);
        request.headers.retain(|header| !self.is_in_header(header));
        request.query =
            request.query.split('&').filter(|pair| !self.is_in_pair(pair)).collect::<Vec<_>>().join("&");
        was_there
    }

    fn is_in_header(self, (name, value): &(String, String)) -> bool {
        let (scheme, given) = value.split_once(' ').unwrap_or_default();
        name.eq_ignore_ascii_case("authorization") && scheme.eq_ignore_ascii_case("bearer") && self.is(given)
    }

    fn is_in_pair(self, pair: &str) -> bool {
        pair.strip_prefix(PARAMETER)
            .is_some_and(|given| self.is(&percent_decode_str(given).decode_utf8_lossy()))
    }

    fn is(self, given: &str) -> bool {
        self.0 == Self::new(given).0
    }
}
