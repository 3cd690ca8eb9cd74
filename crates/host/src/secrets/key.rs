//! The key that stored secrets are encrypted with, and keeping it from agents.

use std::io::{self, Read, Write};

use bailiwick_policy::{Document, FsBlock, Layer, LoadError, escape_path};
use bailiwick_sandbox::Sandbox;
use base64::prelude::{BASE64_STANDARD, Engine};
use camino::{Utf8Path, Utf8PathBuf};
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::SystemRandom;

use super::variables::variable;
use super::{Error, Variables};

const VARIABLE: &str = "BAILIWICK_KEY_FILE";
/// The usual place in the user's data folder. It holds nothing but keys.
const FOLDER: &str = "bailiwick/keys";
const KEY_BYTES: usize = 32;
/// Far more than a key takes, so that a wrong file is not read to its end.
const LONGEST_FILE: u64 = 1024;

/// Where the key is kept: a file of 32 random bytes in Base64, which is made when the first secret is set.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyFile(Option<Utf8PathBuf>);

impl KeyFile {
    /// The file that `BAILIWICK_KEY_FILE` names, else `bailiwick/keys/secrets.key` in the user's data folder.
    pub fn find(home: Option<&Utf8Path>, variables: &Variables) -> Self {
        let path = |name| variable(variables, name).filter(|text| !text.is_empty()).map(Utf8PathBuf::from);
        let data = path("XDG_DATA_HOME").filter(|folder| folder.is_absolute());
        let usual = data
            .or_else(|| Some(home?.join(".local/share")))
            .map(|data| data.join(FOLDER).join("secrets.key"));
        Self(path(VARIABLE).or(usual).filter(|file| file.is_absolute()))
    }

    /// The file, unless neither a home nor a variable says where it is.
    pub fn path(&self) -> Option<&Utf8Path> {
        self.0.as_deref()
    }

    /// Denies the key, even one that is made later, whatever the sandbox's policy grants and whatever is always inside it.
    pub fn conceal(&self, sandbox: Sandbox) -> Result<Sandbox, LoadError> {
        const LAYER: &str = "the key to the secrets";
        let Some(file) = self.path() else { return Ok(sandbox) };
        if let Some(folder) = file.parent().filter(|folder| folder.ends_with(FOLDER) && !file.is_symlink()) {
            return sandbox.conceal(folder, LAYER);
        }
        let mut fs = FsBlock::default();
        fs.deny.any.0.push(escape_path(file.as_str()));
        // Being protected, it also cannot come in with a folder that is given as the home.
        sandbox.protect(file).narrow(Layer::new(LAYER, Document { fs: Some(fs), ..Document::default() }))
    }

    pub(super) fn read(&self) -> Result<Key, Error> {
        let file = self.path().ok_or(Error::NoKeyFile)?;
        let text = std::fs::File::open(file).and_then(|file| io::read_to_string(file.take(LONGEST_FILE)));
        let text = text.map_err(|error| Error::file("read the key to the secrets at", file, error))?;
        let bytes = BASE64_STANDARD.decode(text.trim_start_matches('\u{feff}').trim()).unwrap_or_default();
        let key = UnboundKey::new(&CHACHA20_POLY1305, &bytes).map_err(|_| {
            Error::file(
                "use the key in",
                file,
                "it must be 32 bytes in Base64, as from `openssl rand -base64 32`",
            )
        })?;
        Ok(Key { cipher: LessSafeKey::new(key), file: file.to_owned() })
    }

    pub(super) fn read_or_make(&self) -> Result<Key, Error> {
        let file = self.path().ok_or(Error::NoKeyFile)?;
        if file.symlink_metadata().is_err() {
            make(file).map_err(|error| Error::file("make a key at", file, error))?;
        }
        self.read()
    }
}

/// Of two makers at once, one wins and both use its key.
fn make(file: &Utf8Path) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    std::fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(draft, "{}", BASE64_STANDARD.encode(random::<KEY_BYTES>()?))?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(file) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => std::fs::File::open(folder)?.sync_all(),
    }
}

fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    ring::rand::SecureRandom::fill(&SystemRandom::new(), &mut bytes)
        .map_err(|_| io::Error::other("the system gave no random bytes"))?;
    Ok(bytes)
}

pub(super) struct Key {
    cipher: LessSafeKey,
    pub(super) file: Utf8PathBuf,
}

impl Key {
    /// The nonce, the encrypted value and its tag, in Base64. The tag covers the name, so that a value cannot be
    /// moved to a name that some tool sends elsewhere.
    pub(super) fn seal(&self, name: &str, value: &str) -> io::Result<String> {
        let (nonce, mut body) = (random::<NONCE_LEN>()?, value.as_bytes().to_vec());
        self.cipher
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(name), &mut body)
            .map_err(|_| io::Error::other("the value cannot be encrypted"))?;
        Ok(BASE64_STANDARD.encode([&nonce[..], &body].concat()))
    }

    pub(super) fn open(&self, name: &str, sealed: &str) -> Option<String> {
        let mut bytes = BASE64_STANDARD.decode(sealed).ok()?;
        let (nonce, body) = bytes.split_first_chunk_mut()?;
        let value =
            self.cipher.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(name), body).ok()?;
        String::from_utf8(value.to_vec()).ok()
    }
}
