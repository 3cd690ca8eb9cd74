//! One `secrets.json`. `docs/secrets.md` has its format.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};

use bailiwick_resolve::files::LockFile;
use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::{Error, KeyFile};

/// The name of a store's file.
pub(crate) const FILE: &str = "secrets.json";
/// The most bytes in a value, which must fit in a program's environment.
pub const LONGEST_VALUE: usize = 64 << 10;

const VERSION: u64 = 1;
const LONGEST_NAME: usize = 128;
const LONGEST_FILE: usize = 16 << 20;

/// Each name, and its encrypted value.
type Sealed = BTreeMap<String, String>;
/// Each name, and its value or why that cannot be decrypted.
pub(super) type Opened = BTreeMap<String, Result<String, Error>>;

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u64,
    secrets: Sealed,
}

/// The secrets of one workspace or account. Writers take turns, and a reader sees the file before a change or after.
#[derive(Debug, Clone)]
pub struct Store {
    folder: Utf8PathBuf,
    key: KeyFile,
}

impl Store {
    /// The store in `folder`, which has no file until a secret is set.
    pub(super) fn new(folder: impl Into<Utf8PathBuf>, key: KeyFile) -> Self {
        Self { folder: folder.into(), key }
    }

    /// Its `secrets.json`.
    pub fn file(&self) -> Utf8PathBuf {
        self.folder.join(FILE)
    }

    /// Where its key is.
    pub fn key(&self) -> &KeyFile {
        &self.key
    }

    /// The names that have a value, in order. This needs no key.
    pub fn names(&self) -> Result<Vec<String>, Error> {
        Ok(self.read()?.into_keys().collect())
    }

    /// Stores a value, and says whether it replaces one. The key is made if there is none.
    ///
    /// # Errors
    /// Also if the key decrypts none of the other values, since no one key could then read them all.
    pub fn set(&self, name: &str, value: &str) -> Result<bool, Error> {
        Self::check_name(name)?;
        check_value(value)?;
        self.check_key_is_outside()?;
        self.change(|sealed| {
            let replaces = sealed.remove(name).is_some();
            let key = if sealed.is_empty() { self.key.read_or_make() } else { self.key.read() }?;
            if let Some(other) = sealed.keys().next()
                && sealed.iter().all(|(name, value)| key.open(name, value).is_none())
            {
                return Err(Error::WrongKey { name: other.clone(), file: self.file(), key: key.file });
            }
            let value = key.seal(name, value).map_err(|error| Error::file("write", &self.file(), error))?;
            sealed.insert(name.to_owned(), value);
            Ok(replaces)
        })
    }

    /// Removes a secret, and says whether there was one. This needs no key.
    pub fn remove(&self, name: &str) -> Result<bool, Error> {
        self.change(|sealed| Ok(sealed.remove(name).is_some()))
    }

    /// Fails for a name that `${NAME}` could not refer to.
    pub fn check_name(name: &str) -> Result<(), Error> {
        let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter));
        (is_plain && (1..=LONGEST_NAME).contains(&name.chars().count())).then_some(()).ok_or(Error::Name)
    }

    pub(super) fn values(&self) -> Result<Opened, Error> {
        let (sealed, key) = (self.read()?, std::cell::LazyCell::new(|| self.key.read()));
        let open = |name: &String, value: &String| {
            let key = key.as_ref().map_err(Error::clone)?;
            let wrong = || Error::WrongKey { name: name.clone(), file: self.file(), key: key.file.clone() };
            key.open(name, value).ok_or_else(wrong)
        };
        Ok(sealed.iter().map(|(name, value)| (name.clone(), open(name, value))).collect())
    }

    /// A key that the host has put beside the secrets would be committed, copied and deployed with them.
    fn check_key_is_outside(&self) -> Result<(), Error> {
        let is_hidden = |inner: &camino::Utf8Path| inner.starts_with(".local");
        match self.key.path() {
            Some(key) if key.strip_prefix(&self.folder).is_ok_and(|inner| !is_hidden(inner)) => {
                Err(Error::file("keep the key at", key, format_args!("it must be outside {}", self.folder)))
            }
            _ => Ok(()),
        }
    }

    fn read(&self) -> Result<Sealed, Error> {
        let file = self.file();
        let read = |opened: File| io::read_to_string(opened.take(LONGEST_FILE as u64));
        match File::open(&file).and_then(read) {
            Ok(text) => parse(&text).map_err(|reason| Error::file("read", &file, reason)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Sealed::new()),
            Err(error) => Err(Error::file("read", &file, error)),
        }
    }

    fn change<T>(&self, edit: impl FnOnce(&mut Sealed) -> Result<T, Error>) -> Result<T, Error> {
        // A link is followed, so that workspaces which share one file go on sharing it.
        let file = self.file().canonicalize_utf8().unwrap_or_else(|_| self.file());
        let (folder, failed) = (file.parent().unwrap_or(&file), |error| Error::file("write", &file, error));
        // The file is replaced by each change, so the lock is on its folder.
        let turn =
            File::open(folder).and_then(|turn| turn.lock().map(|()| LockFile(turn))).map_err(failed)?;
        let before = self.read()?;
        let mut secrets = before.clone();
        let outcome = edit(&mut secrets)?;
        if secrets != before {
            let write = || {
                let text = serde_json::to_string_pretty(&Contents { version: VERSION, secrets })? + "\n";
                if text.len() > LONGEST_FILE {
                    return Err(io::Error::other("it would be larger than 16 MiB"));
                }
                let mut draft = tempfile::Builder::new().prefix(".secrets").tempfile_in(folder)?;
                draft.write_all(text.as_bytes())?;
                draft.as_file().sync_all()?;
                draft.persist(&file)?;
                turn.sync_all()
            };
            write().map_err(failed)?;
        }
        Ok(outcome)
    }
}

fn check_value(value: &str) -> Result<(), Error> {
    match value {
        _ if value.trim().is_empty() => Err(Error::Value("is empty")),
        _ if value.len() > LONGEST_VALUE => Err(Error::Value("is longer than 64 KiB")),
        _ if value.contains('\0') => Err(Error::Value("holds a NUL byte; store it in Base64")),
        _ => Ok(()),
    }
}

/// serde's messages quote the text, which in a file that someone wrote by hand may be a secret.
fn parse(text: &str) -> Result<Sealed, String> {
    let json: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("it is not JSON, at line {}", error.line()))?;
    let version = json.get("version").and_then(serde_json::Value::as_u64);
    if let Some(newer) = version.filter(|version| *version > VERSION) {
        return Err(format!("it has format {newer}, and this version of Bailiwick reads {VERSION}"));
    }
    let contents = Contents::deserialize(json).ok().filter(|contents| contents.version == VERSION);
    contents.map(|contents| contents.secrets).ok_or_else(|| {
        "it was not written by `bailiwick secret`; move it away, and set each secret with that command"
            .to_owned()
    })
}
