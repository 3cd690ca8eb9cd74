//! The tools as JavaScript that runs from any folder, without the project in sight.
//!
//! Each of the user's files becomes one module, in a flat folder. Installed packages stay where they are.

mod imports;
pub(crate) mod packages;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;

use camino::{Utf8Path, Utf8PathBuf};
use oxc_allocator::Allocator;
use oxc_ast::ast::ImportMeta;
use oxc_ast_visit::{Visit, VisitMut};
use oxc_codegen::{Codegen, CodegenOptions, CommentOptions};
use oxc_parser::Parser;
use oxc_semantic::SemanticBuilder;
use oxc_span::Span;
use oxc_transformer::{TransformOptions, Transformer};

use self::imports::Imports;
use crate::names::quote;
use crate::syntax::{self, Module, Sources};
use crate::{Diagnostic, MayImport};

/// Stands in for `import.meta`, which would describe the copy. It is as long, so that positions hold.
const META: &str = "$importMeta";

/// Runnable JavaScript.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Code {
    /// Each module's file name and text.
    modules: Vec<(String, String)>,
    packages: BTreeSet<Utf8PathBuf>,
    origins: BTreeMap<Utf8PathBuf, String>,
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
            let name = self.name(&module.path, if is_commonjs(module) { "cjs" } else { "mjs" });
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
            let text = self.compile(&arena, module);
            self.code.modules.push((name, text));
            arena.reset();
        }
        self.code.origins.extend(self.names);
        self.code
    }

    fn compile(&mut self, arena: &Allocator, module: &'a Module<'a>) -> String {
        let (text, mut metas) = (module.program.source_text, Metas::default());
        metas.visit_program(module.program);
        let has_meta = !metas.0.is_empty();
        let text = syntax::edit(text, Span::new(0, module.program.span.end), metas.0);
        let mut program =
            Parser::new(arena, arena.alloc_str(&text), module.program.source_type).parse().program;
        program.hashbang = None;

        let checked =
            SemanticBuilder::new().with_check_syntax_error(true).with_enum_eval(true).build(&program);
        let (mut faults, scoping) = (checked.diagnostics, checked.semantic.into_scoping());
        let is_free =
            |name: &str| scoping.root_unresolved_references().keys().any(|free| free.as_str() == name);
        let (prelude, has_require) = (prelude(module, has_meta, &is_free), is_free("require"));
        let transformer = Transformer::new(arena, module.path.as_std_path(), &TransformOptions::default());
        faults.extend(transformer.build_with_scoping(scoping, &mut program).diagnostics);
        for fault in faults.iter() {
            let offset = fault.labels.first().map_or(0, |label| label.offset());
            self.sources.report(module.error(offset, "syntax", fault.message.to_string()));
        }

        Imports { compiler: self, arena, module, has_require }.visit_program(&mut program);
        let options = CodegenOptions { comments: CommentOptions::disabled(), ..CodegenOptions::default() };
        prelude + &Codegen::new().with_options(options).build(&program).code
    }

    /// A module that fails to load, in place of an import that cannot be followed.
    fn add_failure(&mut self, fault: &Diagnostic) -> String {
        let name = format!("failure.{}.cjs", self.code.modules.len());
        self.code.modules.push((name.clone(), format!("throw new Error({});\n", quote(&fault.to_string()))));
        name
    }
}

fn is_commonjs(module: &Module<'_>) -> bool {
    !module.program.body.iter().any(|statement| statement.is_module_declaration())
        && !module.program.source_type.is_module()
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
             main: false, env: process.env, resolve: (name) => import.meta.resolve(name) }};\n"
        );
    }
    for (name, value) in
        [("__filename", file), ("__dirname", folder)].iter().filter(|(name, _)| is_free(name))
    {
        prelude += &format!("var {name} = {value};\n");
    }
    if is_free("require") && !is_commonjs(module) {
        prelude += "import { createRequire as $createRequire } from \"node:module\";\n";
        prelude += "const require = $createRequire(import.meta.url);\n";
    }
    prelude
}

#[derive(Default)]
struct Metas(Vec<(Span, String)>);

impl Visit<'_> for Metas {
    fn visit_import_meta(&mut self, it: &ImportMeta) {
        self.0.push((it.span, META.to_owned()));
    }
}
