//! One file on the ladder.

use std::io;
use std::sync::{Arc, OnceLock};

use bailiwick_manifest::{Diagnostic, Faults, Identity, MAX_FILE_SIZE, Origin, Pin, Report};
use camino::{Utf8Path, Utf8PathBuf};
use semver::Version;

use super::layout::Candidate;
use super::place::{Place, Role};
use super::shelf::Reading;
use crate::source::{Folder, Stamp};
use crate::{Definition, Error, Kind, Tier};

/// One file on the ladder. It is parsed when it is first asked for, and once only.
#[derive(Debug)]
pub struct Resource {
    pub(crate) place: Arc<Place>,
    kind: Kind,
    name: Box<str>,
    /// From the place's top.
    pub(crate) path: Box<str>,
    pub(super) yields: bool,
    /// None for a file whose content the snapshot does not answer for.
    pub(super) stamp: Option<Stamp>,
    version: OnceLock<Option<Box<Version>>>,
    text: OnceLock<Result<Box<str>, Box<Diagnostic>>>,
    report: OnceLock<Box<Report<Definition>>>,
}

impl Resource {
    /// Up front, a file with a stamp is read now, so that a later change cannot show through.
    pub(super) fn new(
        place: Arc<Place>,
        kind: Kind,
        candidate: Candidate,
        stamp: Option<Stamp>,
        reading: Reading,
    ) -> Self {
        let Candidate { name, path, yields } = candidate;
        let (version, text, report) = Default::default();
        let mut resource =
            Self { place, kind, name: name.into(), path: path.into(), yields, stamp, version, text, report };
        let is_read_now = stamp.is_some() && reading == Reading::UpFront;
        if kind == Kind::Manifest || is_read_now {
            let bytes = resource.bytes();
            if kind == Kind::Manifest {
                let Identity { slug, version } = bytes.as_deref().map(identity).unwrap_or_default();
                resource.name = slug.map_or(resource.name, Into::into);
                resource.version = version.map(Box::new).into();
            }
            if is_read_now {
                resource.text = resource.decode(bytes).into();
            }
        }
        resource
    }

    /// A file that is on no ladder, to be read as a `kind`. It ranks as the user's own.
    pub fn loose(kind: Kind, file: &Utf8Path) -> Arc<Self> {
        let (folder, path) = (file.parent().unwrap_or(file), file.file_name().unwrap_or_default());
        let named_by = if is_marker(path) { folder.file_name() } else { file.file_stem() };
        let candidate =
            Candidate { name: named_by.unwrap_or_default().to_owned(), path: path.to_owned(), yields: false };
        Arc::new(Self::new(
            Arc::new(Place::new(Arc::new(Folder::new(folder)), Tier::User)),
            kind,
            candidate,
            None,
            Reading::OnDemand,
        ))
    }

    /// Whether the file is one that the resolver finds and never reads by itself.
    pub(super) fn is_opaque(kind: Kind, path: &str) -> bool {
        matches!(kind, Kind::Knowledge | Kind::Memory | Kind::Script | Kind::Module)
            || (kind == Kind::Tool && !path.ends_with(".md"))
    }

    /// What it is.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Its name on the ladder.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The tier that it lives in.
    pub fn tier(&self) -> Tier {
        self.place.tier
    }

    /// The module that it is part of.
    pub fn module(&self) -> Option<&str> {
        match &self.place.role {
            Role::Module(name) => Some(name),
            _ => None,
        }
    }

    /// The file, as messages name it.
    pub fn file(&self) -> String {
        self.place.describe(&self.path)
    }

    /// The file, if it is on disk.
    pub fn path(&self) -> Option<Utf8PathBuf> {
        self.place.on_disk(&self.path)
    }

    /// The start of the file, for a diagnostic about the whole of it.
    pub fn origin(&self) -> Origin {
        Origin::start(&self.file(), "")
    }

    /// The folder that is all its own, as a skill's or an agent's is, from the place's top.
    pub(crate) fn own_folder(&self) -> Option<&str> {
        let (folder, file) = self.path.rsplit_once('/')?;
        (is_marker(file) && folder.contains('/')).then_some(folder)
    }

    /// The version of a manifest, a skill or a deliverable spec that gives one.
    pub fn version(&self) -> Option<&Version> {
        if !self.kind.is_versioned() {
            return None;
        }
        let declared = || match self.definition().ok()? {
            Definition::Skill(skill) => skill.version.clone(),
            Definition::DeliverableSpec(spec) => spec.version(),
            _ => None,
        };
        let in_file_name = || self.path.strip_suffix(".json")?.rsplit_once('@')?.1.parse().ok();
        self.version.get_or_init(|| in_file_name().or_else(declared).map(Box::new)).as_deref()
    }

    /// A file too broken to tell its version may be the one that is asked for, and the newest.
    pub(super) fn hides_version(&self) -> bool {
        self.version().is_none() && self.report().value.is_none()
    }

    pub(super) fn satisfies(&self, pin: &Pin) -> bool {
        // A deliverable spec has no place for a version but its `ref`, and many leave it out.
        let suits_any = || self.kind == Kind::DeliverableSpec && self.version().is_none();
        *pin == Pin::Any || pin.accepts(self.version()) || suits_any() || self.hides_version()
    }

    /// The file's text, without a byte order mark.
    ///
    /// # Errors
    /// If it cannot be read, is not UTF-8 or is over 4 MiB.
    pub fn text(&self) -> Result<&str, Error> {
        self.read().map_err(|fault| fault.clone().into())
    }

    fn bytes(&self) -> io::Result<Vec<u8>> {
        self.place.read(&self.path, MAX_FILE_SIZE + 1)
    }

    fn decode(&self, bytes: io::Result<Vec<u8>>) -> Result<Box<str>, Box<Diagnostic>> {
        let (code, message, fix) = match bytes.map(|bytes| (bytes.len(), String::from_utf8(bytes))) {
            Ok((size, _)) if size > MAX_FILE_SIZE => {
                ("too-large", "the file is over 4 MiB".to_owned(), "split it up")
            }
            Ok((_, Ok(text))) => return Ok(text.into()),
            Ok((_, Err(error))) => {
                ("encoding", format!("the file is not UTF-8: {error}"), "save it as UTF-8")
            }
            Err(error) => {
                ("unreadable", format!("cannot read the file: {error}"), "check its permissions, or its link")
            }
        };
        Err(Box::new(self.origin().error(code, message, fix)))
    }

    fn read(&self) -> Result<&str, &Diagnostic> {
        match self.text.get_or_init(|| self.decode(self.bytes())) {
            Ok(text) => Ok(text.strip_prefix('\u{feff}').unwrap_or(text)),
            Err(fault) => Err(fault),
        }
    }

    fn report(&self) -> &Report<Definition> {
        self.report.get_or_init(|| Box::new(self.parse()))
    }

    fn parse(&self) -> Report<Definition> {
        if Self::is_opaque(self.kind, &self.path) {
            return Report::new(Some(Definition::Opaque), Vec::new());
        }
        let mut report = match self.read() {
            Ok(text) => self.kind.read(&self.file(), text),
            Err(fault) => Report::new(None, vec![fault.clone()]),
        };
        if let Some(Definition::Manifest(manifest)) = &report.value
            && (manifest.metadata().slug != *self.name
                || Some(&manifest.metadata().version) != self.version())
        {
            let message = "the slug or the version is not what it was when the folder was listed";
            let fault =
                manifest.origin().error("changed", message, "try again; write each plainly on its own line");
            report = Report::new(None, vec![fault]);
        }
        report
    }

    /// The file's own errors and warnings.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.report().diagnostics
    }

    /// The file as a typed value.
    ///
    /// # Errors
    /// If the file has errors.
    pub fn definition(&self) -> Result<&Definition, Error> {
        let Report { value, diagnostics } = self.report();
        value.as_ref().ok_or_else(|| {
            Faults(diagnostics.iter().filter(|fault| fault.is_error()).cloned().collect()).into()
        })
    }

    /// The file as the type that its kind is read into, such as [`bailiwick_manifest::Skill`].
    ///
    /// # Errors
    /// If the file has errors, or is not a `T`.
    pub fn get<T: Send + Sync + 'static>(&self) -> Result<Arc<T>, Error> {
        self.definition()?.downcast().ok_or_else(|| {
            let message = format!("the {} is not a `{}`", self.kind, std::any::type_name::<T>());
            self.origin().error("wrong-type", message, "ask for the type of its kind").into()
        })
    }
}

/// Whether a file of this name stands for its whole folder.
fn is_marker(file: &str) -> bool {
    ["skill.md", "agent.md", "tool.md"].iter().any(|marker| file.eq_ignore_ascii_case(marker))
}

/// A manifest in another encoding must still claim its name, or a farther one would win in silence.
fn identity(bytes: &[u8]) -> Identity {
    let ascii = || {
        bytes.iter().filter(|byte| matches!(byte, 1..=127)).map(|byte| char::from(*byte)).collect::<String>()
    };
    str::from_utf8(bytes).map_or_else(|_| Identity::of(&ascii()), Identity::of)
}
