//! Which installed packages a file of one needs.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manifest {
    dependencies: BTreeMap<String, IgnoredAny>,
    optional_dependencies: BTreeMap<String, IgnoredAny>,
    peer_dependencies: BTreeMap<String, IgnoredAny>,
}

/// Adds the package that `importer` finds `file` in by `specifier`, and all that it depends on. A package that is
/// reached through a link is added by that path too, which is where a runtime will look.
pub(super) fn add(
    packages: &mut BTreeSet<Utf8PathBuf>,
    importer: &Utf8Path,
    specifier: &str,
    file: &Utf8Path,
) {
    let holder = file.ancestors().find(|folder| is_package(folder)).map(Utf8Path::to_owned);
    let mut unvisited: Vec<_> =
        holder.into_iter().chain(find(importer, name_in(specifier).as_str())).collect();
    while let Some(folder) = unvisited.pop() {
        // A link or a made-up name that leads out of `node_modules` would open the project, or more.
        let Some(real) = folder.canonicalize_utf8().ok().filter(|real| is_package(real)) else { continue };
        if !packages.insert(folder) {
            continue;
        }
        let text = std::fs::read(real.join("package.json")).unwrap_or_default();
        let Manifest { dependencies, optional_dependencies, peer_dependencies } =
            serde_json::from_slice(&text).unwrap_or_default();
        for name in
            [dependencies, optional_dependencies, peer_dependencies].into_iter().flat_map(BTreeMap::into_keys)
        {
            unvisited.extend(find(&real, &name));
        }
    }
}

/// The package that a specifier such as `@scope/name/file.js` names.
pub(crate) fn name_in(specifier: &str) -> Utf8PathBuf {
    specifier.split('/').take(if specifier.starts_with('@') { 2 } else { 1 }).collect()
}

fn find(from: &Utf8Path, name: &str) -> Option<Utf8PathBuf> {
    let mut places = from.ancestors().map(|above| above.join("node_modules").join(name));
    places.find(|place| place.is_dir()).filter(|place| is_package(place) && !name.contains(".."))
}

/// Whether it is `node_modules/name` or `node_modules/@scope/name`.
fn is_package(folder: &Utf8Path) -> bool {
    match folder.iter().rev().take(3).collect::<Vec<_>>().as_slice() {
        [name, "node_modules", ..] => !name.starts_with(['@', '.']),
        [_, scope, "node_modules"] => scope.starts_with('@'),
        _ => false,
    }
}
