//! What `check` finds in TypeScript: in tool files, and in `axon.config.ts`.

use bailiwick_manifest::{Diagnostic, Origin};
use bailiwick_policy::{Anchors, Policy};
use bailiwick_resolve::{Kind, Resource};
use bailiwick_toolset::Toolset;
use camino::{Utf8Path, Utf8PathBuf};

use super::catalogue::{self, is_about_a_program};
use super::{Error, Options, config};
use crate::workspace::Checked;

const POLICY: &str = "add one to `defineAgent`, such as `policy: { fs: { read: [\"./**\"], write: [\"./data/**\"] }, \
                      network: { allow: [\"api.example.com\"] }, proc: { allow: [\"git *\"] } }`";

/// The faults of a TypeScript tool file and of what it imports. Nothing is run.
pub(crate) fn tool_file(resource: &Resource) -> Vec<Diagnostic> {
    let is_code = |file: &Utf8PathBuf| resource.kind() == Kind::Tool && file.extension() != Some("md");
    let Some(file) = &resource.path().filter(is_code) else { return Vec::new() };
    let own = [catalogue::tool_file(file.clone(), resource)];
    match Toolset::read(file.parent().unwrap_or(file), &own, &|_| true) {
        Ok(toolset) => {
            toolset.diagnostics().iter().filter(|fault| !is_about_a_program(fault)).map(converted).collect()
        }
        Err(error) => vec![converted(&super::Diagnostic::error(file, "unreadable", error.to_string()))],
    }
}

impl Checked {
    /// Adds faults that a host found in a project's other code.
    pub fn add_faults(&mut self, faults: &[super::Diagnostic]) {
        self.diagnostics.extend(faults.iter().map(converted));
        self.diagnostics.sort();
        self.diagnostics.dedup();
    }

    /// Adds the faults of each `axon.config.ts` among the files. Each is run for that, in a capsule with no grants.
    pub fn evaluate_configs(&mut self, options: &Options) {
        for file in self.files.iter().map(Utf8Path::new).filter(|file| file.ends_with(config::FILE)) {
            self.diagnostics.extend(config_file(file, options));
        }
        self.diagnostics.sort();
        self.diagnostics.dedup();
    }
}

fn config_file(file: &Utf8Path, options: &Options) -> Vec<Diagnostic> {
    let compiled = Toolset::compile(file, &|_| true).map(|(compiled, _)| compiled).unwrap_or_default();
    let mut found: Vec<_> = compiled.diagnostics().iter().map(converted).collect();
    if found.iter().any(Diagnostic::is_error) {
        return found;
    }
    let text = std::fs::read_to_string(file).unwrap_or_default();
    // The file is code, so its faults are shown at the first line that has a word, rather than at a key.
    let at = |word: &str, mut fault: Diagnostic| {
        let mut lines = text.lines().zip(1..);
        let place =
            lines.find_map(|(line, number)| Some((number, line.split_once(word)?.0.chars().count() + 1)));
        (fault.line, fault.column) = place.unwrap_or((1, 1));
        fault
    };
    let whole = Origin::start(file.as_str(), "");
    let root = file.parent().unwrap_or(file);
    let root = &root.canonicalize_utf8().unwrap_or_else(|_| root.to_owned());
    match config::evaluate(root, options, &Ok) {
        Ok(config::Config { policy: Some(layer), .. }) => {
            let rules = serde_json::to_string(&layer.document).unwrap_or_default();
            let report = bailiwick_manifest::read_policy(file.as_str(), &rules);
            found.extend(report.diagnostics.into_iter().map(|fault| at("policy", fault)));
            let policy = Policy::new(layer, &Anchors::new(root).with_optional_home(options.variable("HOME")));
            let blind = policy.ok().and_then(|policy| blind_git(file, &policy));
            found.extend(blind.map(|fault| at("proc", converted(&fault))));
        }
        Ok(_) => {
            let message = "there is no `policy`, so the agent is granted no file, host or program";
            found.push(at("export default", whole.warning("no-policy", message, POLICY)));
        }
        Err(error) => {
            let message = if let Error::Config { message, .. } = error { message } else { error.to_string() };
            let fix = "export plain data from `defineAgent`; the file can reach no file, host or program";
            found.push(at("export default", whole.error("config", message, fix)));
        }
    }
    found
}

/// Path rules hold for granted programs too, which is easy to miss for git. It fails without naming a rule.
pub(super) fn blind_git(config: &Utf8Path, policy: &Policy) -> Option<super::Diagnostic> {
    let (levels, top) =
        policy.root().ancestors().enumerate().find(|(_, folder)| folder.join(".git").exists())?;
    let up = if levels == 0 { "./".to_owned() } else { "../".repeat(levels) };
    let message = format!(
        "`git` is granted but its repository is not, so git will fail, or take what it cannot see for deleted; \
         add \"{up}**\" to `fs.read`, and for git to commit, \"{up}.git/**\" to `fs.write`"
    );
    let is_blind = policy.argv(&["git", "status"]).is_allowed() && !policy.read(top).is_allowed();
    is_blind.then(|| super::Diagnostic::warning(config, "git-unreadable", message))
}

/// A folder's `index.ts` looks like a tool file, but is only read if one imports it.
pub(super) fn unread_indexes(source: &Utf8Path, read: &[Utf8PathBuf]) -> Vec<super::Diagnostic> {
    let entries =
        ["src/tools", "tools"].into_iter().flat_map(|tools| source.join(tools).read_dir_utf8()).flatten();
    let unread = |folder: Utf8PathBuf| {
        let mut indexes =
            Kind::CODE_EXTENSIONS.iter().map(|extension| folder.join(format!("index.{extension}")));
        let (index, name) = (indexes.find_map(|file| file.canonicalize_utf8().ok())?, folder.file_name()?);
        let is_program = ["tool.md", "TOOL.md"].iter().any(|marker| folder.join(marker).exists());
        let message = format!(
            "only the files directly in `tools/` give tools; add `{name}.ts` there, with `export * from \"./{name}/index\"`"
        );
        (!is_program && !read.contains(&index)).then(|| super::Diagnostic::warning(index, "ignored", message))
    };
    let folders = entries.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.filter_map(|entry| unread(entry.into_path())).collect()
}

fn converted(fault: &super::Diagnostic) -> Diagnostic {
    let (message, fix) = fault.message.split_once("; ").unwrap_or((&fault.message, usual_fix(fault.code)));
    let origin = Origin::start(fault.file.as_str(), "");
    let mut converted = match fault.severity {
        super::Severity::Error => origin.error(fault.code, message, fix),
        super::Severity::Warning => origin.warning(fault.code, message, fix),
    };
    (converted.line, converted.column) = (fault.line, fault.column);
    converted
}

/// For a message that does not end with its own.
fn usual_fix(code: &str) -> &'static str {
    match code {
        "import" => "correct the name, or install the package",
        "unknown-type" => "write the type out",
        "global-taken" => "rename the export, or call it under `axon.tools`",
        "not-json" => "take a value that JSON can hold",
        _ => "correct the file here",
    }
}
