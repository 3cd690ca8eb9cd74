//! Who is let in.
//!
//! Any page that the user has open can make the browser send requests to loopback. Such a request says where it came
//! from, unless the page's own name has been made to lead here (DNS rebinding), and then its `Host` gives it away.

use url::{Host, Url};

use super::{Request, Response, Token};

pub(super) struct Door {
    token: Option<Token>,
}

impl Door {
    pub(super) fn new(token: Option<String>) -> Self {
        Self { token: token.as_deref().map(Token::new) }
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
        match self.token.map(|token| token.take_from(request)) {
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
