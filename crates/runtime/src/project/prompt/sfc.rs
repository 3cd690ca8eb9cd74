//! From a prompt's file to TypeScript. Vue's compiler is slow to load, so what it gives is kept in the cache.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write;
use std::sync::Arc;

use bailiwick_capsule::BoxError;
use bailiwick_toolset::Translate;
use camino::{Utf8Path, Utf8PathBuf};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Catalogue, Vue};
use crate::project::Error;
use crate::project::guest::{Guest, Program, Role};
use crate::project::scope::Scope;

/// How many imports deep the type of a component's props is followed.
const MOST_ROUNDS: usize = 16;

/// The text of each file that was looked in for a type, or `None` if it is not there.
type Types = BTreeMap<Utf8PathBuf, Option<String>>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Component {
    code: String,
    /// The tags that are neither HTML nor imported.
    tags: Vec<String>,
    /// The files that the compiler must be given first.
    wanted: Vec<Utf8PathBuf>,
    types: Types,
}

pub(super) struct Translator {
    scope: Scope,
    /// It starts only if something is not in the cache.
    compiler: Arc<Guest>,
    catalogue: Arc<Catalogue>,
    vue: Vue,
    types_read: Mutex<Vec<Utf8PathBuf>>,
}

impl Translator {
    pub(super) fn new(scope: &Scope, catalogue: &Arc<Catalogue>, vue: &Vue) -> Result<Self, Error> {
        let mut program = Program::default();
        program.code.add_package(&vue.folder);
        let compiler = Guest::new(scope, &program, Role::VueCompiler)?;
        Ok(Self {
            scope: scope.clone(),
            compiler,
            catalogue: catalogue.clone(),
            vue: vue.clone(),
            types_read: Mutex::default(),
        })
    }

    pub(super) fn by_extension(self: &Arc<Self>) -> BTreeMap<String, Translate> {
        let (for_vue, for_markdown) = (self.clone(), self.clone());
        let vue: Translate =
            Arc::new(move |file, text| for_vue.vue(file, text).map_err(|error| error.to_string()));
        let markdown: Translate = Arc::new(move |file, _| for_markdown.markdown(file));
        [("vue".to_owned(), vue), ("md".to_owned(), markdown)].into()
    }

    pub(super) fn types_read(&self) -> Vec<Utf8PathBuf> {
        self.types_read.lock().clone()
    }

    fn markdown(&self, file: &Utf8Path) -> Result<String, String> {
        let name = &self
            .catalogue
            .at(file)
            .ok_or("only a prompt can be imported; read any other file with `fs`")?
            .name;
        Ok(format!(
            "import prompt from \"bailiwick:prompt\";\nexport default prompt.handlebars({});\n",
            json!(name)
        ))
    }

    fn vue(&self, file: &Utf8Path, text: &str) -> Result<String, BoxError> {
        let Component { mut code, tags, types, .. } = self.component(file, text)?;
        self.types_read.lock().extend(types.into_keys());
        let has_own = code.contains("components:");
        code += "import { defineAsyncComponent as $lazily } from \"vue\";\n$component.components = {\n";
        for tag in &tags {
            match self.catalogue.tagged(tag, file) {
                Some(found) => {
                    writeln!(code, "{}: $lazily(() => import({})),", json!(tag), json!(found.file))?
                }
                None if !has_own => {
                    let fix =
                        "correct it, or for a tag that the model should see, write lower case with no hyphen";
                    return Err(format!("no prompt or component is named `{tag}`; {fix}").into());
                }
                None => {}
            }
        }
        Ok(code + "...$component.components };\nexport default $component;\n")
    }

    fn component(&self, file: &Utf8Path, text: &str) -> Result<Component, BoxError> {
        let entry = self.cache_entry(file, text);
        let kept = entry
            .as_ref()
            .and_then(|entry| serde_json::from_slice::<Component>(&std::fs::read(entry).ok()?).ok());
        if let Some(kept) =
            kept.filter(|kept| kept.types.iter().all(|(file, text)| read_types(file) == *text))
        {
            return Ok(kept);
        }
        let component = self.compile(file, text)?;
        // Without a cache, the next start is only slower.
        let _ = entry.map(|entry| keep(&entry, &component));
        Ok(component)
    }

    fn compile(&self, file: &Utf8Path, text: &str) -> Result<Component, BoxError> {
        let mut types = Types::new();
        for _ in 0..MOST_ROUNDS {
            let input = json!({ "compiler": self.vue.file("compiler-sfc/index.js"), "file": file, "text": text, "types": types });
            let component: Component =
                serde_json::from_value(self.compiler.call(&self.scope, "translate", input)?)?;
            if component.wanted.is_empty() {
                return Ok(Component { types, ..component });
            }
            types.extend(component.wanted.into_iter().map(|file| (file.clone(), read_types(&file))));
        }
        Err("the types of its props are imported through too many files".into())
    }

    /// The name covers all that the result depends on, so an entry of another release is never read.
    fn cache_entry(&self, file: &Utf8Path, text: &str) -> Option<Utf8PathBuf> {
        let package = std::fs::read_to_string(self.vue.file("package.json")).ok()?;
        let key = json!([include_str!("../guest/sfc.cjs"), self.vue.folder, package, file, text]).to_string();
        let cache = self.scope.edition.common.settings.cache.as_ref()?;
        Some(cache.join("prompts").join(format!("{}.json", blake3::hash(key.as_bytes()))))
    }
}

/// Only TypeScript is given, which a prompt could import anyway.
fn read_types(file: &Utf8Path) -> Option<String> {
    let real = file
        .canonicalize_utf8()
        .ok()
        .filter(|real| matches!(real.extension(), Some("ts" | "mts" | "tsx")))?;
    real.metadata()
        .ok()
        .filter(|found| found.is_file() && found.len() <= bailiwick_manifest::MAX_FILE_SIZE as u64)?;
    std::fs::read_to_string(real).ok()
}

fn keep(entry: &Utf8Path, component: &Component) -> Result<(), BoxError> {
    let folder = entry.parent().unwrap_or(entry);
    std::fs::create_dir_all(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(&serde_json::to_vec(component)?)?;
    Ok(draft.persist(entry).map(drop)?)
}
