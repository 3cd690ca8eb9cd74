//! The tools as JavaScript that runs from any folder, without the project in sight.
//!
//! Each of the user's files becomes one module, in a flat folder. Installed packages stay where they are.

mod imports;
pub(crate) mod packages;
mod trace;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;

use camino::{Utf8Path, Utf8PathBuf};
use oxc_allocator::Allocator;
use oxc_ast::ast::{Decorator, ImportMeta, TSExternalModuleReference};
use oxc_ast_visit::{Visit, VisitMut, walk};
use oxc_codegen::{Codegen, CodegenOptions, CommentOptions};
use oxc_parser::Parser;
use oxc_semantic::SemanticBuilder;
use oxc_span::Span;
use oxc_transformer::{HelperLoaderMode, TransformOptions, Transformer};

use self::imports::Imports;
use self::trace::Map;
use crate::names::quote;
use crate::syntax::{self, Manner, Module, Sources};
use crate::{Diagnostic, MayImport};

/// Stands in for `import.meta`, which would describe the copy. It is as long, so that positions hold.
const META: &str = "$importMeta";
/// Where oxc's output looks for its helper functions.
const HELPERS: &str = "babelHelpers";

/// Runnable JavaScript.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Code {
    /// Each module's file name and text.
    modules: Vec<(String, String)>,
    packages: BTreeSet<Utf8PathBuf>,
    origins: BTreeMap<Utf8PathBuf, String>,
    /// By module.
    maps: BTreeMap<String, Map>,
}

impl Code {
    /// Writes the modules into a folder that exists.
    pub fn write_to(&self, folder: &Utf8Path) -> io::Result<()> {
        self.modules.iter().try_for_each(|(name, text)| std::fs::write(folder.join(name), text))
    }

    /// The folder of each installed package that the modules import, or that one of those depends on. Nothing
    /// else is needed to run them.
    pub fn packages(&self) -> impl Iterator<Item = &Utf8Path> {
        self.packages.iter().map(Utf8PathBuf::as_path)
    }

    /// Adds the installed package in `folder`, and all that it depends on, to the [packages](Self::packages).
    pub fn add_package(&mut self, folder: &Utf8Path) {
        packages::add(&mut self.packages, folder, "", folder);
    }

    /// The file name of the module that `source` became.
    pub fn module_of(&self, source: &Utf8Path) -> Option<&str> {
        self.origins.get(&source.canonicalize_utf8().ok()?).map(String::as_str)
    }

    /// The real path of each source, and the file name of its module.
    pub fn origins(&self) -> impl Iterator<Item = (&Utf8Path, &str)> {
        self.origins.iter().map(|(source, module)| (source.as_path(), module.as_str()))
    }
}

pub(crate) struct Compiler<'s, 'a> {
    sources: &'s Sources<'a>,
    may_import: MayImport<'s>,
    /// The name of each file's module.
    names: HashMap<Utf8PathBuf, String>,
    uncompiled: Vec<(&'a Module<'a>, String)>,
    code: Code,
}

impl<'s, 'a> Compiler<'s, 'a> {
    pub(crate) fn new(sources: &'s Sources<'a>, may_import: MayImport<'s>) -> Self {
        Self { sources, may_import, names: HashMap::new(), uncompiled: Vec::new(), code: Code::default() }
    }

    /// Takes a module in, and gives the name that it will have.
    pub(crate) fn add(&mut self, module: &'a Module<'a>) -> String {
        self.names.get(&module.path).cloned().unwrap_or_else(|| {
            let name = self.name(&module.path, if module.is_commonjs() { "cjs" } else { "mjs" });
            self.uncompiled.push((module, name.clone()));
            name
        })
    }

    /// JSON becomes CommonJS, which can be both imported and required with no attribute.
    fn add_json(&mut self, file: &Utf8Path) -> Option<String> {
        self.names.get(file).cloned().or_else(|| {
            let (text, name) = (self.sources.text(file)?, self.name(file, "cjs"));
            self.code
                .modules
                .push((name.clone(), format!("module.exports = JSON.parse({});\n", quote(&text))));
            Some(name)
        })
    }

    fn name(&mut self, file: &Utf8Path, extension: &str) -> String {
        let stem: String = file
            .file_stem()
            .unwrap_or_default()
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .take(64)
            .collect();
        let name = format!("{stem}.{}.{extension}", self.names.len());
        self.names.insert(file.to_owned(), name.clone());
        name
    }

    pub(crate) fn finish(mut self) -> Code {
        let mut arena = Allocator::default();
        while let Some((module, name)) = self.uncompiled.pop() {
            let (text, map) = self.compile(&arena, module);
            self.code.maps.insert(name.clone(), map);
            self.code.modules.push((name, text));
            arena.reset();
        }
        self.code.origins.extend(self.names);
        self.code
    }

    fn compile(&mut self, arena: &Allocator, module: &'a Module<'a>) -> (String, Map) {
        let mut survey = Survey::default();
        survey.visit_program(module.program);
        let (has_meta, options) = (!survey.metas.is_empty(), self.options(module, survey.decorator));
        let text =
            syntax::edit(module.program.source_text, Span::new(0, module.program.span.end), survey.metas);
        let mut program =
            Parser::new(arena, arena.alloc_str(&text), module.program.source_type).parse().program;
        program.hashbang = None;

        let checked =
            SemanticBuilder::new().with_check_syntax_error(true).with_enum_eval(true).build(&program);
        let (mut faults, scoping) = (checked.diagnostics, checked.semantic.into_scoping());
        let is_free = |name: &str| {
            (survey.requires && name == "require")
                || scoping.root_unresolved_references().keys().any(|free| free.as_str() == name)
        };
        let (mut prelude, has_require) = (prelude(module, has_meta, &is_free), is_free("require"));
        let transformer = Transformer::new(arena, module.path.as_std_path(), &options);
        faults.extend(transformer.build_with_scoping(scoping, &mut program).diagnostics);
        for fault in faults.iter() {
            let offset = fault.labels.first().map_or(0, |label| label.offset());
            self.sources.report(module.error(offset, "syntax", fault.message.to_string()));
        }

        Imports { compiler: self, arena, module, has_require }.visit_program(&mut program);
        let (comments, source_map_path) = (CommentOptions::disabled(), Some(module.path.clone().into()));
        let options = CodegenOptions { comments, source_map_path, ..CodegenOptions::default() };
        let built = Codegen::new().with_options(options).build(&program);
        if built.code.contains(HELPERS) && !text.contains(HELPERS) {
            prelude += &self.import_helpers(module);
        }
        let first_line = u32::try_from(prelude.lines().count()).unwrap_or_default() + 1;
        let positions = built.map.iter().flat_map(|map| map.get_tokens()).map(|token| {
            let compiled = (token.get_dst_line() + first_line, token.get_dst_col() + 1);
            (compiled, (token.get_src_line() + 1, token.get_src_col() + 1))
        });
        (prelude + &built.code, Map { source: module.path.clone(), positions: positions.collect() })
    }

    /// Besides types, what Node 20 lacks is compiled away where oxc can. `decorator` is where the first one is.
    fn options(&self, module: &Module<'_>, decorator: Option<u32>) -> TransformOptions {
        let mut options = TransformOptions::default();
        options.helper_loader.mode = HelperLoaderMode::External;
        options.env.es2026.explicit_resource_management = true;
        let Some(offset) = decorator else { return options };
        if let Some(tsconfig) = self.sources.tsconfig(module) {
            options.decorator.legacy = tsconfig.compiler_options.experimental_decorators == Some(true);
            options.decorator.emit_decorator_metadata =
                tsconfig.compiler_options.emit_decorator_metadata == Some(true);
        }
        if !options.decorator.legacy {
            let message = "standard decorators run only on Bun; for Node, write them for `experimentalDecorators` and set that in tsconfig.json";
            self.sources.warn(module, offset, "decorator", message.to_owned());
        }
        options
    }

    /// The line that gives a module the helpers.
    fn import_helpers(&mut self, module: &Module<'_>) -> String {
        const FILE: &str = "helpers.cjs";
        if self.code.modules.iter().all(|(name, _)| name != FILE) {
            self.code.modules.push((FILE.to_owned(), include_str!("helpers.cjs").to_owned()));
        }
        if module.is_commonjs() {
            format!("const {HELPERS} = require(\"./{FILE}\");\n")
        } else {
            format!("import {HELPERS} from \"./{FILE}\";\n")
        }
    }

    /// A module that fails to load, in place of an import that cannot be followed. It exports the `names` that are
    /// asked of it, or the runtime would complain of those before it ran.
    fn add_failure(&mut self, fault: &Diagnostic, manner: Manner, names: &BTreeSet<String>) -> String {
        let mut text = format!("throw new Error({});\n", quote(&fault.to_string()));
        let extension = match manner {
            Manner::Require => "cjs",
            Manner::Import => {
                let exports: String =
                    names.iter().map(|name| format!("absent as {}, ", quote(name))).collect();
                text += &format!("let absent;\nexport {{ {exports}}};\n");
                "mjs"
            }
        };
        let name = format!("failure.{}.{extension}", self.code.modules.len());
        self.code.modules.push((name.clone(), text));
        name
    }
}

/// Defines what a file says of its own place, where it says anything, so that it means the original's.
fn prelude(module: &Module<'_>, has_meta: bool, is_free: &dyn Fn(&str) -> bool) -> String {
    let (file, folder) =
        (quote(module.path.as_str()), quote(module.path.parent().map_or("", Utf8Path::as_str)));
    let mut prelude = String::new();
    if has_meta {
        let url = quote(&url::Url::from_file_path(&module.path).map(String::from).unwrap_or_default());
        prelude += &format!(
            "const {META} = {{ url: {url}, filename: {file}, path: {file}, dirname: {folder}, dir: {folder}, \
             main: process.argv[1] === {file}, env: process.env, resolve: (name) => import.meta.resolve(name) }};\n"
        );
    }
    for (name, value) in
        [("__filename", &file), ("__dirname", &folder)].iter().filter(|(name, _)| is_free(name))
    {
        prelude += &format!("var {name} = {value};\n");
    }
    if is_free("require") && !module.is_commonjs() {
        prelude += "import { createRequire as $createRequire } from \"node:module\";\n";
        prelude += "const require = $createRequire(import.meta.url);\n";
    } else if is_free("require") && is_free("module") {
        prelude += &format!(
            "if (process.argv[1] === {file}) Object.defineProperty(require, \"main\", {{ value: module }});\n"
        );
    }
    prelude
}

/// What must be known of a file before it is compiled.
#[derive(Default)]
struct Survey {
    metas: Vec<(Span, String)>,
    decorator: Option<u32>,
    /// Whether it has an `import x = require("x")`, which becomes a call.
    requires: bool,
}

impl<'a> Visit<'a> for Survey {
    fn visit_import_meta(&mut self, it: &ImportMeta) {
        self.metas.push((it.span, META.to_owned()));
    }

    fn visit_ts_external_module_reference(&mut self, _: &TSExternalModuleReference<'a>) {
        self.requires = true;
    }

    fn visit_decorator(&mut self, it: &Decorator<'a>) {
        self.decorator.get_or_insert(it.span.start);
        walk::walk_decorator(self, it);
    }
}
