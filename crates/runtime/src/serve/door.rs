//! Who is let in.
//!
//! Any page that the user has open can make the browser send requests to loopback. Such a request says where it came
//! from, unless the page's own name has been made to lead here (DNS rebinding), and then its `Host` gives it away.

use subtle::ConstantTimeEq;
use url::{Host, Url};

use super::{Request, Response};

/// For clients that cannot set a header, such as `EventSource` and other services' webhooks.
const TOKEN_PARAMETER: &str = "access_token=";

pub(super) struct Door {
    /// Comparing hashes gives away nothing of the token, not even its length.
    token: Option<blake3::Hash>,
}

impl Door {
    pub(super) fn new(token: Option<String>) -> Self {
        Self { token: token.map(|token| blake3::hash(token.as_bytes())) }
    }

    /// Takes the token out of a request that may pass. `is_open` is for a path that checks a secret of its own.
    pub(super) fn admit(&self, request: &mut Request, is_open: bool) -> Result<(), Response> {
        let host = request.header("host").unwrap_or_default();
        let is_foreign =
            |origin: &str| origin.split_once("://").is_none_or(|(_, own)| !own.eq_ignore_ascii_case(host));
        let is_cross_site =
            request.header("sec-fetch-site").is_some_and(|site| !["same-origin", "none"].contains(&site));
        if is_cross_site || request.header("origin").is_some_and(is_foreign) {
            return Err(Response::error(403, "requests from another site's pages are refused"));
        }
        let is_local = is_loopback(host);
        match self.token.map(|token| take_token(request, token)) {
            _ if is_open => Ok(()),
            Some(false) => Err(Response::error(401, "send the token, as `Authorization: Bearer TOKEN`")
                .with_header("www-authenticate", "Bearer")),
            None if !is_local => Err(Response::error(
                403,
                "without a token, only `localhost` and loopback addresses are served",
            )),
            _ => Ok(()),
        }
    }
}

fn is_loopback(host: &str) -> bool {
    let url =
        Url::parse(&format!("http://{host}")).ok().filter(|_| !host.contains(['@', '/', '\\', '?', '#']));
    match url.as_ref().and_then(Url::host) {
        Some(Host::Domain(name)) => name.trim_end_matches('.') == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

/// Says whether the request had it.
fn take_token(request: &mut Request, token: blake3::Hash) -> bool {
    let is_token = |given: &[u8]| bool::from(blake3::hash(given).as_bytes().ct_eq(token.as_bytes()));
    let in_header = |(name, value): &mut (String, String)| {
        let (scheme, given) = value.split_once(' ').unwrap_or_default();
        name == "authorization" && scheme.eq_ignore_ascii_case("bearer") && is_token(given.trim().as_bytes())
    };
    let in_query = |pair: &&str| {
        let given = pair.strip_prefix(TOKEN_PARAMETER).map(percent_encoding::percent_decode_str);
        given.is_some_and(|given| is_token(&given.collect::<Vec<_>>()))
    };
    let from_headers = request.headers.extract_if(.., in_header).count();
    let (from_query, rest): (Vec<_>, Vec<_>) = request.query.split('&').partition(in_query);
    let had_token = from_headers + from_query.len() > 0;
    request.query = rest.join("&");
    had_token
}
