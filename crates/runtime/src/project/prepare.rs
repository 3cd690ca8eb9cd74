//! What a project needs before it is edited or run: its types, and Vue.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

use bailiwick_capsule::BoxError;
use bailiwick_capsule::javascript::locate;
use bailiwick_host::secrets::Variables;
use bailiwick_host::tools::Tools;
use camino::{Utf8Path, Utf8PathBuf};
use serde::Serialize;

use super::Error;
use super::prompt::{Catalogue, Vue};

const TYPES: [(&str, &str); 3] = [
    ("axon.d.ts", include_str!("types/axon.d.ts")),
    ("server.d.ts", include_str!("types/server.d.ts")),
    ("tsconfig.json", include_str!("types/tsconfig.json")),
];

/// Each package manager, and how it installs Vue without running any package's code.
const INSTALLERS: [(&str, &[&str]); 2] = [
    ("npm", &["install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error", "vue@^3.5"]),
    ("bun", &["add", "--ignore-scripts", "vue@^3.5"]),
];

/// What [`prepare`] did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Prepared {
    /// The files that it wrote.
    pub types: Vec<Utf8PathBuf>,
    /// The Vue that the prompts will use, if any is a Vue file.
    pub vue: Option<Utf8PathBuf>,
}

/// Writes the types of the `axon` object and the `define*` globals beside the tools' own, if there is an
/// `axon.config.ts`. If a prompt needs Vue and the project has none, installs it in `cache` with npm or Bun, which
/// get the host's `variables`.
pub fn prepare(tools: &Tools, cache: Option<&Utf8Path>, variables: &Variables) -> Result<Prepared, Error> {
    let wanted = TYPES.iter().filter(|_| !tools.config().sources.is_empty());
    let types = wanted.map(|(name, text)| tools.write_generated(name, text)).collect::<Result<_, _>>()?;
    if !Catalogue::read(tools)?.0.needs_vue() {
        return Ok(Prepared { types, vue: None });
    }
    let find = || Vue::find(&tools.workspace().source(), cache).map(|vue| vue.folder);
    if find().is_none() {
        let installed = cache.ok_or("there is no cache".into()).and_then(|cache| install(cache, variables));
        installed.map_err(|why| Error::refused(format!("cannot install Vue: {why}")))?;
    }
    Ok(Prepared { types, vue: find() })
}

/// It appears whole or not at all.
fn install(cache: &Utf8Path, variables: &Variables) -> Result<(), BoxError> {
    std::fs::create_dir_all(cache)?;
    let draft = tempfile::Builder::new().prefix(".vue-").tempdir_in(cache)?;
    std::fs::write(draft.path().join("package.json"), r#"{ "private": true }"#)?;
    let path = variables.get(OsStr::new("PATH")).cloned().unwrap_or_default();
    let (program, arguments) =
        (INSTALLERS.iter().find_map(|(name, arguments)| Some((locate(name, &path)?, arguments))))
            .ok_or("neither npm nor bun is on PATH")?;
    let mut command = Command::new(&program);
    let output = command
        .args(*arguments)
        .current_dir(&draft)
        .env_clear()
        .envs(variables)
        .stdin(Stdio::null())
        .output()?;
    if !output.status.success() {
        return Err(format!(
            "{} failed:\n{}",
            program.display(),
            String::from_utf8_lossy(&output.stderr).trim_end()
        )
        .into());
    }
    let home = Vue::home(cache);
    // Another `prepare` may have won, or an old copy may have lost its files.
    if Vue::find(&home, None).is_none_or(|vue| !vue.folder.starts_with(&home)) {
        let _ = std::fs::remove_dir_all(&home);
        std::fs::rename(&draft, &home)?;
    }
    Ok(())
}
