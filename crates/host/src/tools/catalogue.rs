//! The tools as they were at one moment, and how to tell that they have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use bailiwick_capsule::javascript::{Entry, Setup};
use bailiwick_capsule::{Kit, Tool};
use bailiwick_policy::Decision;
use bailiwick_resolve::files::{FileState, Stamps};
use bailiwick_resolve::{Resource, Tier};
use bailiwick_toolset::{Diagnostic, Globals, ToolFile, Toolset};
use camino::{Utf8Path, Utf8PathBuf};

use super::Error;
use super::declared::Declared;
use super::javascript::JavaScript;
use super::site::{Site, folders_of};

pub(super) struct Catalogue {
    /// Every tool that the policy offers, declared ones included.
    pub(super) toolset: Toolset,
    javascript: Kit,
    /// Each Markdown file's stamp, and what it gave.
    declared: BTreeMap<Utf8PathBuf, (Option<FileState>, Declared)>,
    /// Those that are of no one file by itself.
    faults: Vec<Diagnostic>,
    files: Vec<Utf8PathBuf>,
    stamps: Stamps,
}

impl Catalogue {
    /// What has not changed since `earlier` keeps its kit, and so its running guests.
    pub(super) fn read(
        site: &Site,
        resources: &[Arc<Resource>],
        earlier: Option<&Self>,
    ) -> Result<Self, Error> {
        let begun = SystemTime::now();
        let on_disk = resources.iter().filter_map(|resource| Some((resource.path()?, resource)));
        let (markdown, code): (Vec<_>, Vec<_>) =
            on_disk.partition(|(path, _)| path.extension() == Some("md"));
        let declared = read_declared(site, markdown, earlier);

        let code: Vec<_> = code.into_iter().map(|(path, resource)| tool_file(path, resource)).collect();
        let folders = folders_of(code.iter().map(|file| &file.path));
        let mut toolset = Toolset::read(&site.folder, &code, &|file| site.may_import(file, &folders))?;
        let own: Vec<_> = toolset
            .tools()
            .iter()
            .map(|tool| Tool::new(&tool.name, tool.input_schema.clone()).with_description(&tool.description))
            .collect();
        let (declared, mut faults) = add_declared(&mut toolset, declared);
        faults.extend(site.unmet_grants(toolset.tools().iter().map(|tool| tool.name.as_str()).collect()));
        toolset.retain(|tool| site.sandbox.policy().tool(&tool.name).decision() != Decision::Deny);

        let unchanged = earlier.filter(|earlier| {
            earlier.toolset.code() == toolset.code() && earlier.toolset.tools() == toolset.tools()
        });
        let launcher = || {
            JavaScript::new(site.sandbox.clone(), toolset.code().clone(), setup(&toolset), &site.options)
                .with_own_folders(folders)
        };
        let javascript =
            unchanged.map_or_else(|| Kit::new(launcher(), own), |earlier| earlier.javascript.clone());

        // A folder's stamp tells when an import that was missing appears.
        let sources =
            toolset.sources().iter().flat_map(|file| file.ancestors().take(2)).map(Utf8Path::to_owned);
        let watched = sources.chain(declared.keys().cloned()).chain([site.folder.join("node_modules")]);
        let stamps = Stamps::of(watched, begun);
        Ok(Self { toolset, javascript, declared, faults, files: paths(resources), stamps })
    }

    pub(super) fn is_fresh(&self, resources: &[Arc<Resource>]) -> bool {
        self.files == paths(resources) && self.stamps.hold()
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        let stamps = |own: &Self| own.declared.values().map(|(stamp, _)| *stamp).collect::<Vec<_>>();
        (self.toolset.code(), self.toolset.tools(), stamps(self), self.diagnostics())
            == (other.toolset.code(), other.toolset.tools(), stamps(other), other.diagnostics())
    }

    pub(super) fn kits(&self) -> impl Iterator<Item = Kit> {
        self.declared
            .values()
            .filter_map(|(_, declared)| declared.kit.clone())
            .chain([self.javascript.clone()])
    }

    pub(super) fn setup(&self) -> Setup {
        setup(&self.toolset)
    }

    pub(super) fn diagnostics(&self) -> Vec<Diagnostic> {
        let declared = self.declared.values().flat_map(|(_, declared)| &declared.faults);
        let all: BTreeSet<_> = self
            .toolset
            .diagnostics()
            .iter()
            .filter(|fault| !is_about_a_program(fault))
            .chain(declared)
            .chain(&self.faults)
            .cloned()
            .collect();
        all.into_iter().collect()
    }

    /// `policy.escalate` is given arguments in order, so it must know the tools' parameters.
    pub(super) fn share_parameters(&self, site: &Site) {
        let own = self
            .toolset
            .tools()
            .iter()
            .filter_map(|tool| Some((tool.name.clone(), tool.implementation.clone()?)));
        if let Some(escalation) = &site.escalation {
            *escalation.implementations.lock() = own.collect();
        }
    }
}

type DeclaredFiles = BTreeMap<Utf8PathBuf, (Option<FileState>, Declared)>;

/// Side by side, since an MCP server has to be started to be listed.
fn read_declared(
    site: &Site,
    files: Vec<(Utf8PathBuf, &Arc<Resource>)>,
    earlier: Option<&Catalogue>,
) -> DeclaredFiles {
    use rayon::prelude::{IntoParallelIterator, ParallelIterator};
    let read = |(path, resource): (Utf8PathBuf, &Arc<Resource>)| {
        let now = FileState::at(&path);
        let kept = earlier.and_then(|earlier| earlier.declared.get(&path)).filter(|(then, _)| *then == now);
        let entry = kept.cloned().unwrap_or_else(|| (now, Declared::read(site, &path, resource)));
        (path, entry)
    };
    if files.len() < 2 {
        files.into_iter().map(read).collect()
    } else {
        files.into_par_iter().map(read).collect()
    }
}

/// A file whose tool has another's name is left out, with an error.
fn add_declared(toolset: &mut Toolset, mut declared: DeclaredFiles) -> (DeclaredFiles, Vec<Diagnostic>) {
    let (mut names, mut clashes): (BTreeSet<_>, _) =
        (toolset.tools().iter().map(|tool| tool.name.clone()).collect(), Vec::new());
    for (path, (stamp, Declared { kit, .. })) in &mut declared {
        let tools = kit.as_ref().map(Kit::tools).unwrap_or_default();
        if let Some(clash) = tools.iter().find(|tool| !names.insert(tool.name().to_owned())) {
            clashes.push(Diagnostic::error(
                path,
                "duplicate-tool",
                format!("another tool is named `{}`; rename one of them", clash.name()),
            ));
            (*kit, *stamp) = (None, None);
        } else {
            tools.iter().for_each(|tool| {
                toolset.declare(tool.name(), tool.description(), tool.input_schema().clone())
            });
        }
    }
    (declared, clashes)
}

/// A Markdown tool's program may lie beside it in `tools/`, and need not export anything.
pub(super) fn is_about_a_program(Diagnostic { file, code, .. }: &Diagnostic) -> bool {
    let names_it = |other: &Utf8Path| {
        other.extension() == Some("md")
            && std::fs::read_to_string(other)
                .is_ok_and(|text| text.contains(file.file_name().unwrap_or_default()))
    };
    let neighbours = || file.with_file_name("").read_dir_utf8().into_iter().flatten().flatten();
    *code == "no-tools" && neighbours().any(|entry| names_it(entry.path()))
}

pub(super) fn tool_file(path: Utf8PathBuf, resource: &Resource) -> ToolFile {
    let (name, globals) = match resource.module() {
        Some(module) => (module, Globals::Namespace),
        None if resource.tier() == Tier::Shared => (resource.name(), Globals::None),
        None => (resource.name(), Globals::Exports),
    };
    ToolFile { path, name: name.to_owned(), globals }
}

fn setup(toolset: &Toolset) -> Setup {
    let entry = |own: bailiwick_toolset::Implementation| Entry {
        module: Some(own.module.into()),
        export: own.export,
        parameters: Some(own.parameters),
        variadic: own.variadic,
    };
    let tools = toolset
        .tools()
        .iter()
        .map(|tool| (tool.name.clone(), tool.implementation.clone().map(entry).unwrap_or_default()));
    Setup { tools: tools.collect(), globals: toolset.globals().clone(), ..Setup::default() }
}

fn paths(resources: &[Arc<Resource>]) -> Vec<Utf8PathBuf> {
    resources.iter().filter_map(|resource| resource.path()).collect()
}
