//! What a repository's `url` means, and keeping the credentials in it out of everything that lasts.

use std::fmt::Display;

use bailiwick_resolve::files::real_path;
use camino::Utf8Path;

use crate::error::{Error, Result};
use crate::mounter::Mounter;

/// Where a repository is. It has no `Debug`, as it may hold a password.
#[derive(Clone)]
pub(crate) struct Address {
    /// A URL or a real, absolute path, without credentials.
    pub(crate) url: String,
    /// The start of the URL up to its host, as written and as shown, if the two differ.
    credentials: Option<(String, String)>,
}

impl Address {
    pub(crate) fn new(url: &str) -> Self {
        let credentials = url.split_once("://").and_then(|(scheme, rest)| {
            let (user, _) = rest.split('/').next()?.rsplit_once('@')?;
            // Over HTTP a token often stands where the user's name would.
            let kept = match user.split_once(':') {
                _ if scheme.to_ascii_lowercase().starts_with("http") => String::new(),
                Some((name, _)) => format!("{name}@"),
                None => return None,
            };
            Some((format!("{scheme}://{user}@"), format!("{scheme}://{kept}")))
        });
        let address = Self { url: String::new(), credentials };
        Self { url: address.scrub(url), ..address }
    }

    /// Reads a manifest's `url`. A relative path starts at `tier`, or else where the host says.
    pub(crate) fn locate(written: &str, tier: Option<&Utf8Path>, mounter: &Mounter) -> Result<Self> {
        let written = written.trim();
        let address = Self::checked(written)?;
        if is_url(written) {
            return Ok(address);
        }
        if let Some(rest) = written.strip_prefix("~/") {
            let home = mounter.home.as_ref().filter(|home| home.is_absolute());
            let home = home.ok_or_else(|| address.fault("it starts with ~/, and no home folder is set"))?;
            return Ok(Self::local(&home.join(rest.trim_start_matches('/'))));
        }
        let start = tier.or(mounter.start.as_deref());
        let path = start.map_or_else(|| written.into(), |start| start.join(written));
        let is_short =
            written.split('/').count() > 1 && written.split('/').all(|name| !matches!(name, "" | "." | ".."));
        match mounter.repository_base.as_deref() {
            Some(base) if is_short => {
                let separator = if base.ends_with(['/', ':']) { "" } else { "/" };
                Ok(Self::new(&format!("{base}{separator}{written}")))
            }
            None if is_short && !(path.is_absolute() && path.exists()) => Err(address.fault(format_args!(
                "there is no folder {path}, and no base is set for owner/repo (--repo-base)"
            ))),
            _ if path.is_absolute() => Ok(Self::local(&path)),
            _ => Err(address.fault("it is a relative path, and the host gives no folder to start from")),
        }
    }

    /// Reads the `url` of a submodule of this repository. One that starts with `./` or `../` goes on from this one's.
    pub(super) fn follow(&self, written: &str) -> Result<Self> {
        let is_relative = written.starts_with("./") || written.starts_with("../");
        let joined = if is_relative { self.join(written) } else { Some(written.to_owned()) };
        let address = joined.as_deref().map(Self::checked).transpose()?;
        // As in git, a remote repository cannot name one on this machine.
        match address.filter(|address| self.is_local() || !address.is_local()) {
            Some(address) if is_url(&address.url) => {
                let credentials = if is_relative { self.credentials.clone() } else { address.credentials };
                Ok(Self { url: address.url, credentials })
            }
            Some(address) if address.url.starts_with('/') => Ok(Self::local(address.url.as_ref())),
            _ => Err(self.fault(format_args!("no submodule of it can be at {}", Self::new(written).url))),
        }
    }

    /// `None` if `relative` leads above the URL's host.
    fn join(&self, relative: &str) -> Option<String> {
        let host_end = match self.url.split_once("://") {
            Some((scheme, rest)) => scheme.len() + "://".len() + rest.find('/')? + 1,
            None => self.url.find([':', '/'])? + 1,
        };
        let (host, path) = self.url.split_at_checked(host_end)?;
        let mut names: Vec<_> = path.trim_end_matches('/').split('/').collect();
        for name in relative.split('/') {
            match name {
                "" | "." => {}
                ".." => drop(names.pop()?),
                _ => names.push(name),
            }
        }
        Some(host.to_owned() + &names.join("/"))
    }

    /// Refuses what git would take for an option or a program.
    fn checked(written: &str) -> Result<Self> {
        let address = Self::new(written);
        let before_path = written.split('/').next().unwrap_or_default();
        let is_helper = before_path.contains("::") && !before_path.contains('[');
        match written.starts_with('-') || written.contains(char::is_control) || is_helper {
            true => Err(address.fault("it is not a git URL, a path or owner/repo")),
            false => Ok(address),
        }
    }

    fn is_local(&self) -> bool {
        !is_url(&self.url) || self.url.to_ascii_lowercase().starts_with("file:")
    }

    fn local(path: &Utf8Path) -> Self {
        Self { url: real_path(path).into_string(), credentials: None }
    }

    /// A git setting under which the shown URL reaches the written one, so that git stores only the former.
    pub(super) fn rewrite(&self) -> Option<String> {
        // Git ends a setting's name at the first `=`.
        let (written, shown) = self.credentials.as_ref()?;
        Some(format!("url.{}.insteadOf={shown}", written.replace('=', "%3D")))
    }

    /// `text` without this address's credentials.
    pub(crate) fn scrub(&self, text: &str) -> String {
        self.credentials
            .as_ref()
            .map_or_else(|| text.to_owned(), |(written, shown)| text.replace(written, shown))
    }

    pub(crate) fn fault(&self, message: impl Display) -> Error {
        Error::Repository { url: self.url.clone(), message: self.scrub(&message.to_string()) }
    }
}

/// Whether git takes it for a URL or for `host:path`, and not for a path.
fn is_url(written: &str) -> bool {
    written.split('/').next().is_some_and(|start| start.contains(':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_submodules_url_goes_on_from_its_parents_and_never_leads_to_this_machine() {
        let follow = |parent, written| Address::new(parent).follow(written).ok().map(|address| address.url);
        let web = "https://token@git.example/acme/app.git";
        for (parent, written, expected) in [
            (web, "../lib.git", Some("https://git.example/acme/lib.git")),
            (web, "./inner", Some("https://git.example/acme/app.git/inner")),
            (web, "git@other.example:lib", Some("git@other.example:lib")),
            ("git@git.example:acme/app", "../../other/lib", Some("git@git.example:other/lib")),
            ("/no/such/app", "../lib", Some("/no/such/lib")),
            (web, "../../../other.example/lib", None),
            (web, "/srv/private", None),
            (web, "file:///srv/private", None),
            (web, "lib", None),
            (web, "ext::true", None),
        ] {
            assert_eq!(follow(parent, written).as_deref(), expected, "{written}");
        }
        let has_token = |written| Address::new(web).follow(written).unwrap().rewrite().is_some();
        assert_eq!(["../lib", "https://other.example/lib"].map(has_token), [true, false]);
    }
}
