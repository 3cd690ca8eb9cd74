//! What a repository's `url` means, and keeping the credentials in it out of everything that lasts.

use std::fmt::Display;

use bailiwick_resolve::Repo;
use camino::Utf8Path;

use crate::error::{Error, Result};
use crate::mounter::Mounter;
use crate::path::real_path;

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

    /// Reads a manifest's `url`.
    pub(crate) fn locate(repo: &Repo, mounter: &Mounter) -> Result<Self> {
        let written = repo.url.trim();
        let address = Self::new(written);
        let before_path = written.split('/').next().unwrap_or_default();
        let is_helper = before_path.contains("::") && !before_path.contains('[');
        if written.starts_with('-') || written.contains(char::is_control) || is_helper {
            return Err(address.fault("it is not a git URL, a path or owner/repo"));
        }
        if before_path.contains(':') {
            return Ok(address);
        }
        if let Some(rest) = written.strip_prefix("~/") {
            let home = mounter.home.as_ref().filter(|home| home.is_absolute());
            let home = home.ok_or_else(|| address.fault("it starts with ~/, and no home folder is set"))?;
            return Self::local(&home.join(rest.trim_start_matches('/')));
        }
        let start = repo.base.as_deref().filter(|_| !repo.from_input).or(mounter.start.as_deref());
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
            _ if path.is_absolute() => Self::local(&path),
            _ => Err(address.fault("it is a relative path, and the host gives no folder to start from")),
        }
    }

    fn local(path: &Utf8Path) -> Result<Self> {
        Ok(Self { url: real_path(path)?.into_string(), credentials: None })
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

    pub(super) fn fault(&self, message: impl Display) -> Error {
        Error::Repository { url: self.url.clone(), message: self.scrub(&message.to_string()) }
    }
}
