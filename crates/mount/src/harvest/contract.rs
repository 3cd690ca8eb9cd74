//! Checking harvested files against a deliverable spec.

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use bailiwick_manifest::{ContentKind, ContractFile, DeliverableSpec, Slot, TargetSlot};
use jsonschema::Validator;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::path::{ImagePath, shown};
use crate::pin::LeftOut;
use crate::tree::{Dir, Stamp, file_type};

/// The largest file whose content is checked.
const MAX_CHECKED: u64 = 64 << 20;
/// How many of one file's schema faults are named.
const MAX_FAULTS: usize = 20;

/// One way in which the work falls short of its spec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Miss {
    /// The file's path in the image.
    pub path: String,
    /// What is wrong with it.
    pub problem: String,
}

impl fmt::Display for Miss {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.path, self.problem)
    }
}

/// The folder of the image that a spec's paths start from.
pub(crate) fn target_folder(spec: &DeliverableSpec) -> String {
    match &spec.output_contract.target_slot {
        TargetSlot::Deliverables => Slot::Deliverables.to_string(),
        TargetSlot::Repos { repo_slug } => format!("{}/{repo_slug}", Slot::Repos),
    }
}

pub(crate) fn is_json(file: &ContractFile) -> bool {
    file.content_kind.map_or_else(|| file.canonical_path.ends_with(".json"), |kind| kind == ContentKind::Json)
}

/// Finds a broken schema before the agent starts, and not after it ends.
pub(crate) fn check_schema(spec: &DeliverableSpec) -> Result<()> {
    validator(spec).map(drop)
}

fn validator(spec: &DeliverableSpec) -> Result<Option<Validator>> {
    let validator = spec.content_schema.as_ref().map(jsonschema::draft202012::new).transpose();
    validator.map_err(|error| Error::Schema { slug: spec.reference.clone(), message: error.to_string() })
}

/// The places where a file is accepted, best first.
pub(super) fn places(spec: &DeliverableSpec, file: &ContractFile) -> Result<Vec<PathBuf>> {
    let folder = ImagePath::new(target_folder(spec))?;
    let paths = [&file.canonical_path].into_iter().chain(&file.fallback_paths);
    paths.map(|path| Ok(folder.join(path)?.as_path().to_owned())).collect()
}

/// Checks the copies in `out`, which the agent can no longer change.
pub(super) fn check(spec: &DeliverableSpec, out: &Dir, left_out: &[LeftOut]) -> Result<Vec<Miss>> {
    let validator = validator(spec)?;
    let stat = |path: &Path| out.stat_beneath(path).filter(|stat| file_type(stat).is_file());
    let mut misses = Vec::new();
    for file in &spec.output_contract.files {
        let places = places(spec, file)?;
        let (path, problems) = match places.iter().find_map(|path| Some((path, Stamp::of(&stat(path)?).size)))
        {
            Some((path, size)) => {
                (Some(path), check_content(file, &out.path().join(path), size, validator.as_ref()))
            }
            None if file.required => (places.first(), vec![absence(&places, left_out)]),
            None => continue,
        };
        let path = path.map(|path| shown(path)).unwrap_or_default();
        misses.extend(problems.into_iter().map(|problem| Miss { path: path.clone(), problem }));
    }
    Ok(misses)
}

fn absence(places: &[PathBuf], left_out: &[LeftOut]) -> String {
    let others: Vec<_> = places.iter().skip(1).map(|path| shown(path)).collect();
    match left_out.iter().find(|left| places.iter().any(|path| path.starts_with(&left.path))) {
        Some(left) => format!("required, but {} is {}", left.path, left.reason),
        None if others.is_empty() => "required, but missing".to_owned(),
        None => format!("required, but missing, and so is {}", others.join(", ")),
    }
}

fn check_content(file: &ContractFile, path: &Path, size: u64, validator: Option<&Validator>) -> Vec<String> {
    if !is_json(file) && file.content_kind.is_none() {
        return Vec::new();
    } else if size > MAX_CHECKED {
        return vec!["over 64 MiB, which is too large to check".to_owned()];
    }
    let text = match std::fs::read_to_string(path) {
        Ok(_) if !is_json(file) => return Vec::new(),
        Ok(text) => text,
        Err(error) if error.kind() == ErrorKind::InvalidData => return vec!["not text in UTF-8".to_owned()],
        Err(error) => return vec![format!("not readable: {error}")],
    };
    match (serde_json::from_str(text.trim_start_matches('\u{feff}')), validator) {
        (Err(error), _) => vec![format!("not valid JSON: {error}")],
        (Ok(_), None) => Vec::new(),
        (Ok(value), Some(validator)) => {
            validator.iter_errors(&value).take(MAX_FAULTS).map(|fault| describe(&fault)).collect()
        }
    }
}

fn describe(fault: &jsonschema::ValidationError<'_>) -> String {
    let place = Some(fault.instance_path().to_string()).filter(|place| !place.is_empty());
    // The message quotes the value, which may be the whole file.
    let message = Some(fault.to_string()).filter(|message| message.len() < 300);
    let message = message.unwrap_or_else(|| fault.masked().to_string());
    format!("at {}: {message}", place.as_deref().unwrap_or("the top").escape_debug())
}
