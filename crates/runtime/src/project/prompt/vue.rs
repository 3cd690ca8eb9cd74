//! Finding Vue, and keeping guests that render with it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bailiwick_capsule::ErrorKind;
use bailiwick_policy::Digest;
use bailiwick_toolset::Dialect;
use camino::{Utf8Path, Utf8PathBuf};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::Catalogue;
use super::sfc::Translator;
use crate::project::Error;
use crate::project::edition::Edition;
use crate::project::files::Derived;
use crate::project::guest::{Guest, Program, Role};
use crate::project::scope::Scope;

/// Each is a process.
const MOST_RENDERERS: usize = 8;

/// An installed Vue.
#[derive(Clone)]
pub(in crate::project) struct Vue {
    /// The package's real folder.
    pub(in crate::project) folder: Utf8PathBuf,
}

impl Vue {
    /// The project's own, else the cache's.
    pub(in crate::project) fn find(project: &Utf8Path, cache: Option<&Utf8Path>) -> Option<Self> {
        let holders = project.ancestors().map(Utf8Path::to_owned).chain(cache.map(Self::home));
        let mut packages = holders.map(|holder| holder.join("node_modules/vue"));
        Some(Self {
            folder: packages
                .find(|folder| folder.join("compiler-sfc/index.js").is_file())?
                .canonicalize_utf8()
                .ok()?,
        })
    }

    pub(super) fn of(edition: &Edition) -> Option<Self> {
        Self::find(&edition.source(), edition.common.settings.cache.as_deref())
    }

    /// Prompts and all that they use, with the paths that the result depends on.
    pub(super) fn compile(
        &self,
        scope: &Scope,
        catalogue: &Arc<Catalogue>,
        files: &[Utf8PathBuf],
    ) -> Result<(Program, Vec<Utf8PathBuf>), Error> {
        let translator = Arc::new(Translator::new(scope, catalogue, self)?);
        let dialect = Dialect { aliases: self.aliases(), translators: translator.by_extension() };
        let mut program = Program::compile(&scope.edition, files, &dialect)?;
        program.check()?;
        program.code.add_package(&self.folder);
        let paths = program.witnesses().chain(translator.types_read()).collect();
        Ok((program, paths))
    }

    /// The folder of the cache that `prepare` installs it in.
    pub(in crate::project) fn home(cache: &Utf8Path) -> Utf8PathBuf {
        cache.join("vue-3")
    }

    pub(super) fn file(&self, name: &str) -> Utf8PathBuf {
        self.folder.join(name)
    }

    /// Every prompt must get the same copy, wherever its file is.
    fn aliases(&self) -> BTreeMap<String, String> {
        let alias = |(name, file): (&str, &str)| {
            Some((name.to_owned(), url::Url::from_file_path(self.file(file)).ok()?.into()))
        };
        let own = ("bailiwick:prompt".to_owned(), "./prompt.cjs".to_owned());
        [("vue", "index.mjs"), ("vue/server-renderer", "server-renderer/index.mjs")]
            .into_iter()
            .filter_map(alias)
            .chain([own])
            .collect()
    }
}

/// A guest with one prompt and all that it uses.
struct Renderer {
    guest: Arc<Guest>,
    program: Program,
    vue: Vue,
    /// What its tags were looked up in.
    catalogue: Arc<Catalogue>,
}

type Seat = ((Utf8PathBuf, Digest), Arc<Derived<Renderer>>);

/// One for each prompt and policy in use, the least recently used first.
#[derive(Default)]
pub(super) struct Renderers(Mutex<Vec<Seat>>);

impl Renderers {
    pub(super) fn clear(&self) {
        let _ended = std::mem::take(&mut *self.0.lock());
    }

    /// Gives HTML.
    pub(super) fn render(
        &self,
        scope: &Scope,
        catalogue: &Arc<Catalogue>,
        file: &Utf8Path,
        props: &Map<String, Value>,
    ) -> Result<String, Error> {
        let seat = self.seat((file.to_owned(), scope.capsule.policy().digest()));
        let mut may_retry = true;
        loop {
            let is_good = |kept: &Renderer| Arc::ptr_eq(&kept.catalogue, catalogue) && !kept.guest.is_spent();
            let renderer = seat.get_if(is_good, || Renderer::new(scope, catalogue, file))?;
            let Renderer { guest, program, vue, .. } = &*renderer;
            let (runtime, server) = (vue.file("index.js"), vue.file("server-renderer/index.js"));
            let input = json!({ "runtime": runtime, "renderer": server, "module": program.module(file)?, "props": props });
            match guest.call(scope, "render", input) {
                Ok(Value::String(html)) => return Ok(html),
                Ok(_) => return Err(Error::in_file(file, "it rendered no text")),
                // The guest had ended before this call, so nothing has run.
                Err(error) if error.kind() == ErrorKind::Unavailable && std::mem::take(&mut may_retry) => {}
                Err(error) => return Err(program.failure(file, &error)),
            }
        }
    }

    fn seat(&self, key: (Utf8PathBuf, Digest)) -> Arc<Derived<Renderer>> {
        let mut seats = self.0.lock();
        let kept = seats.iter().position(|(other, _)| *other == key).map(|index| seats.remove(index).1);
        let seat = kept.unwrap_or_default();
        seats.push((key, seat.clone()));
        let _ended = (seats.len() > MOST_RENDERERS).then(|| seats.remove(0));
        drop(seats);
        seat
    }
}

impl Renderer {
    fn new(
        scope: &Scope,
        catalogue: &Arc<Catalogue>,
        file: &Utf8Path,
    ) -> Result<(Self, Vec<Utf8PathBuf>), Error> {
        let missing = || {
            Error::in_file(file, "it needs Vue 3; run `bailiwick prepare`, or install `vue` in the project")
        };
        let vue = Vue::of(&scope.edition).ok_or_else(missing)?;
        let (program, paths) = vue.compile(scope, catalogue, &[file.to_owned()])?;
        let guest = Guest::new(scope, &program, Role::Renderer)?;
        Ok((Self { guest, program, vue, catalogue: catalogue.clone() }, paths))
    }
}
