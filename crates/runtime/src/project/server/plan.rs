//! What a project's server runs, as its files were at one moment.

use bailiwick_resolve::Kind;
use bailiwick_toolset::Dialect;
use camino::{Utf8Path, Utf8PathBuf};
use serde_json::{Map, Value, json};

use super::routes::Routes;
use crate::project::Error;
use crate::project::edition::Edition;
use crate::project::files::{Listing, is_entry_point, module_holders, modules};
use crate::project::guest::Program;

#[derive(Default, PartialEq)]
pub(super) struct Plan {
    pub(super) program: Program,
    setups: Vec<Setup>,
    plugins: Vec<Utf8PathBuf>,
    pub(super) middleware: Vec<Utf8PathBuf>,
    pub(super) routes: Routes,
}

#[derive(PartialEq)]
struct Setup {
    name: String,
    file: Utf8PathBuf,
    options: Map<String, Value>,
}

impl Plan {
    /// Also gives the paths that it depends on.
    pub(super) fn read(edition: &Edition) -> Result<(Self, Vec<Utf8PathBuf>), Error> {
        let (installed, listed) = (modules(&edition.tools)?, &edition.tools.config().modules);
        let (mut plan, mut paths) = (Self::default(), module_holders(&edition.tools)?);
        let mut entries = |folder: Utf8PathBuf| {
            let Listing { mut files, folders } = Listing::of([folder]);
            paths.extend(folders);
            files.retain(|file| is_entry_point(file));
            files
        };
        let server = edition.source().join("server");
        for (folder, prefix) in [(server.join("api"), "api"), (server.join("routes"), "")] {
            entries(folder.clone())
                .into_iter()
                .try_for_each(|file| plan.routes.add(file, &folder, prefix, None))?;
        }
        for (name, folder) in &installed {
            let api = folder.join("server/api");
            entries(api.clone())
                .into_iter()
                .try_for_each(|file| plan.routes.add(file, &api, "api", Some(name)))?;
            plan.plugins.extend(entries(folder.join("server/plugins")));
            let configs =
                Kind::CODE_EXTENSIONS.map(|extension| folder.join(format!("module.config.{extension}")));
            let config = configs.into_iter().find(|file| file.exists());
            let options = listed.get(name).cloned().unwrap_or_default();
            plan.setups.extend(config.map(|file| Setup { name: name.clone(), file, options }));
        }
        plan.plugins.extend(entries(server.join("plugins")));
        plan.middleware = entries(server.join("middleware"));

        let files = plan.setups.iter().map(|setup| &setup.file).chain(&plan.plugins).chain(&plan.middleware);
        let files: Vec<_> = files.chain(plan.routes.iter().map(|route| &route.file)).cloned().collect();
        let dialect =
            Dialect { aliases: [("h3".to_owned(), "./h3.cjs".to_owned())].into(), ..Dialect::default() };
        plan.program = Program::compile(edition, &files, &dialect)?;
        paths.extend(plan.program.witnesses().chain(installed.into_iter().map(|(_, folder)| folder)));
        Ok((plan, paths))
    }

    pub(super) fn has_listeners(&self) -> bool {
        !self.setups.is_empty() || !self.plugins.is_empty()
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.has_listeners() && self.routes.iter().next().is_none()
    }

    /// What to start, in order, with each one's file. Plugins subscribe first, so they hear what a setup emits at once.
    pub(super) fn parts(&self) -> Result<Vec<(&Utf8Path, Value)>, Error> {
        let plugins = self
            .plugins
            .iter()
            .map(|file| Ok((file.as_path(), json!({ "module": self.program.module(file)? }))));
        let setups = self.setups.iter().map(|Setup { name, file, options }| {
            Ok((
                file.as_path(),
                json!({ "module": self.program.module(file)?, "name": name, "options": options }),
            ))
        });
        plugins.chain(setups).collect()
    }
}
