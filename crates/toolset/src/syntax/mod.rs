//! Source files, parsed when they are first needed, and what their names refer to.

mod doc;
mod module;
mod probes;
mod types;
mod values;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};
use oxc_allocator::Allocator;
use oxc_ast::ast::{ForOfStatement, FunctionBody, Program};
use oxc_ast_visit::{Visit, walk};
use oxc_parser::Parser;
use oxc_resolver::{ResolveError, ResolveOptions, ResolverGeneric, TsConfig, TsconfigDiscovery};
use oxc_span::{SourceType, Span};

pub(crate) use self::doc::Doc;
pub(crate) use self::module::{Binding, Module};
use self::probes::Probes;
pub(crate) use self::types::{
    Meaning, Member, Members, Scope, Type, constant, enum_members, import_path, name_parts,
};
pub(crate) use self::values::{Parameter, Signature, Value, literal};
use crate::{Diagnostic, Dialect, Severity};

const MAX_FILE_SIZE: u64 = 4 << 20;
/// The parser recurses, so brackets are counted first.
const MAX_BRACKETS: usize = 5000;
/// How far names, types and objects are followed.
pub(crate) const MAX_DEPTH: usize = 48;

/// Where an import leads.
pub(crate) enum Target {
    /// A module of the runtime.
    Builtin,
    /// The user's own code, or TypeScript wherever it is.
    Source(Utf8PathBuf),
    Json(Utf8PathBuf),
    /// A file of an installed package.
    Package(Utf8PathBuf),
    Missing(String),
}

/// How a module is asked for, which decides among a package's entry points.
#[derive(Clone, Copy)]
pub(crate) enum Manner {
    Import,
    Require,
}

pub(crate) struct Sources<'a> {
    pub(crate) arena: &'a Allocator,
    pub(crate) dialect: Dialect,
    importer: ResolverGeneric<Probes>,
    requirer: ResolverGeneric<Probes>,
    probes: Probes,
    /// `None` for a file that could not be parsed.
    modules: RefCell<HashMap<Utf8PathBuf, Option<&'a Module<'a>>>>,
    store: &'a Store<'a>,
    files_read: RefCell<BTreeSet<Utf8PathBuf>>,
    diagnostics: RefCell<BTreeSet<Diagnostic>>,
}

/// Keeps each [`Module`] in place for as long as the syntax trees last.
pub(crate) type Store<'a> = typed_arena::Arena<Module<'a>>;

impl<'a> Sources<'a> {
    pub(crate) fn new(arena: &'a Allocator, store: &'a Store<'a>, dialect: Dialect) -> Self {
        let list = |words: &str| words.split(' ').map(str::to_owned).collect::<Vec<_>>();
        let aliases = [(".js", ".ts .tsx .js .d.ts"), (".mjs", ".mts .mjs"), (".cjs", ".cts .cjs")];
        let options = |conditions| ResolveOptions {
            condition_names: list(conditions),
            extensions: list(".ts .tsx .mts .cts .js .mjs .cjs .jsx .json .d.ts"),
            extension_alias: aliases.map(|(written, real)| (written.to_owned(), list(real))).into(),
            builtin_modules: true,
            node_path: false,
            tsconfig: Some(TsconfigDiscovery::Auto),
            ..ResolveOptions::default()
        };
        let probes = Probes::default();
        let importer = ResolverGeneric::new_with_file_system(probes.clone(), options("node import"));
        let requirer = importer.clone_with_options(options("node require"));
        let (modules, files_read, diagnostics) = Default::default();
        Self { arena, dialect, importer, requirer, probes, modules, store, files_read, diagnostics }
    }

    /// The paths that have decided where imports lead.
    pub(crate) fn consulted(&self) -> Vec<Utf8PathBuf> {
        self.probes.paths()
    }

    /// The files that were read, and what was wrong with them.
    pub(crate) fn finish(self) -> (Vec<Utf8PathBuf>, Vec<Diagnostic>) {
        (
            self.files_read.into_inner().into_iter().collect(),
            self.diagnostics.into_inner().into_iter().collect(),
        )
    }

    pub(crate) fn report(&self, diagnostic: Diagnostic) {
        self.diagnostics.borrow_mut().insert(diagnostic);
    }

    pub(crate) fn warn(&self, module: &Module<'_>, offset: u32, code: &'static str, message: String) {
        self.report(Diagnostic { severity: Severity::Warning, ..module.error(offset, code, message) });
    }

    /// A file that a host named. It may be a link, though only to code.
    pub(crate) fn entry(&self, file: &Utf8Path) -> Option<&'a Module<'a>> {
        self.files_read.borrow_mut().insert(file.to_owned());
        let real = file.canonicalize_utf8().map_err(|error| self.unreadable(file, &error));
        self.module(&real.ok()?)
    }

    pub(crate) fn module(&self, file: &Utf8Path) -> Option<&'a Module<'a>> {
        if let Some(known) = self.modules.borrow().get(file) {
            return *known;
        }
        let module = self.parse(file);
        self.modules.borrow_mut().insert(file.to_owned(), module);
        module
    }

    pub(crate) fn text(&self, file: &Utf8Path) -> Option<String> {
        self.files_read.borrow_mut().insert(file.to_owned());
        let read = || {
            let metadata = file.metadata()?;
            if !metadata.is_file() || metadata.len() > MAX_FILE_SIZE {
                return Err(io::Error::other("it is not a file of 4 MiB or less"));
            }
            std::fs::read_to_string(file)
        };
        let text = read().map_err(|error| self.unreadable(file, &error)).ok()?;
        Some(text.strip_prefix('\u{feff}').unwrap_or(&text).to_owned())
    }

    fn unreadable(&self, file: &Utf8Path, error: &io::Error) {
        self.report(Diagnostic::error(file, "unreadable", format!("cannot read it: {error}")));
    }

    fn parse(&self, file: &Utf8Path) -> Option<&'a Module<'a>> {
        let translator = self.dialect.translator(file);
        let source_type = translator.map_or_else(|| SourceType::from_path(file), |_| Ok(SourceType::ts()));
        let source_type =
            source_type.map_err(|_| self.unreadable(file, &io::Error::other("it is not code"))).ok()?;
        let mut text = self.text(file)?;
        if let Some(translate) = translator {
            let report = |fault| self.report(Diagnostic::error(file, "syntax", fault));
            text = translate(file, &text).map_err(report).ok()?;
        }
        let text = self.arena.alloc_str(&text);
        if is_too_deep(text) {
            self.report(Diagnostic::error(
                file,
                "too-deep",
                format!("its brackets nest more than {MAX_BRACKETS} deep"),
            ));
            return None;
        }
        let parse = |source_type| Parser::new(self.arena, text, source_type).parse();
        // oxc takes `await` at the top as the sign of a module, but not `for await`.
        let as_module = text.contains("for await").then(|| parse(source_type.with_module(true)));
        let parsed = as_module
            .filter(|parsed| awaits_in_a_loop(&parsed.program))
            .unwrap_or_else(|| parse(source_type));
        let module = &*self.store.alloc(Module::new(file, self.arena.alloc(parsed.program)));
        for fault in parsed.diagnostics.iter() {
            let offset = fault.labels.first().map_or(0, |label| label.offset());
            self.report(module.error(offset, "syntax", fault.message.to_string()));
        }
        parsed.diagnostics.is_empty().then_some(module)
    }

    pub(crate) fn resolve(&self, from: &Module<'_>, specifier: &str, manner: Manner) -> Target {
        let resolver = match manner {
            Manner::Import => &self.importer,
            Manner::Require => &self.requirer,
        };
        if specifier == "bun" || ["bun:", "node:", "data:"].iter().any(|scheme| specifier.starts_with(scheme))
        {
            return Target::Builtin;
        }
        // A `tsconfig.json` that extends one which is not installed must not stop every import.
        let found = resolver.resolve_file(&from.path, specifier);
        let found = found.or_else(|_| resolver.resolve(from.path.parent().unwrap_or(&from.path), specifier));
        let file = match found.map(|found| Utf8PathBuf::try_from(found.into_path_buf())) {
            Ok(Ok(file)) => file,
            Ok(Err(error)) => return Target::Missing(error.to_string()),
            Err(ResolveError::Builtin { .. }) => return Target::Builtin,
            Err(ResolveError::NotFound(_) | ResolveError::ExtensionAlias(..)) => {
                return Target::Missing("it is not there".to_owned());
            }
            Err(error) => return Target::Missing(error.to_string()),
        };
        let is_installed = !specifier.starts_with('.') && file.iter().any(|part| part == "node_modules");
        match SourceType::from_path(&file) {
            _ if file.extension() == Some("json") => Target::Json(file),
            _ if self.dialect.translator(&file).is_some() => Target::Source(file),
            Ok(kind) if !is_installed || (kind.is_typescript() && !kind.is_typescript_definition()) => {
                Target::Source(file)
            }
            _ if is_installed => Target::Package(file),
            _ => Target::Missing("only code and JSON can be imported".to_owned()),
        }
    }

    /// The `tsconfig.json` that governs a module, if it can be read.
    pub(crate) fn tsconfig(&self, module: &Module<'_>) -> Option<Arc<TsConfig>> {
        self.importer.find_tsconfig(&module.path).ok()?
    }

    /// The user's module that an import leads to, if it leads to one.
    fn imported(&self, from: &Module<'_>, specifier: &str) -> Option<&'a Module<'a>> {
        match self.resolve(from, specifier, Manner::Import) {
            Target::Source(file) => self.module(&file),
            _ => None,
        }
    }

    /// What a name at the top of a module refers to, through any imports and re-exports.
    pub(crate) fn lookup(&self, module: &'a Module<'a>, name: &str, space: Space) -> Option<Found<'a>> {
        self.follow(module, module.local(name, space)?, space, &mut Visited::new())
    }

    pub(crate) fn export(&self, module: &'a Module<'a>, name: &str, space: Space) -> Option<Found<'a>> {
        self.export_once(module, name, space, &mut Visited::new())
    }

    fn export_once(
        &self,
        module: &'a Module<'a>,
        name: &str,
        space: Space,
        visited: &mut Visited<'a>,
    ) -> Option<Found<'a>> {
        if !visited.insert((&module.path, name.to_owned())) {
            return None;
        }
        if let Some(binding) = module.exported(name, space) {
            return self.follow(module, binding, space, visited);
        }
        let mut whole =
            module.stars(space).filter(|_| name != "default").filter_map(|star| self.imported(module, star));
        whole.find_map(|other| self.export_once(other, name, space, visited))
    }

    fn follow(
        &self,
        module: &'a Module<'a>,
        binding: &'a Binding<'a>,
        space: Space,
        visited: &mut Visited<'a>,
    ) -> Option<Found<'a>> {
        let Binding::Import { from, name } = *binding else { return Some(Found::Own(module, binding)) };
        match (self.imported(module, from), name) {
            (Some(other), Some(name)) => self.export_once(other, name, space, visited),
            (Some(other), None) => Some(Found::Namespace(other)),
            (None, _) => Some(Found::Foreign { importer: module, from, name }),
        }
    }

    /// The names of all that a module exports, its own first.
    pub(crate) fn export_names(&self, module: &'a Module<'a>) -> Vec<&'a str> {
        let (mut modules, mut names) =
            (indexmap::IndexMap::from([(&module.path, module)]), indexmap::IndexSet::new());
        let mut index = 0;
        while let Some((_, &next)) = modules.get_index(index) {
            names.extend(next.export_names().filter(|name| index == 0 || *name != "default"));
            let whole = next.stars(Space::Value).filter_map(|star| self.imported(next, star));
            modules.extend(whole.map(|other| (&other.path, other)));
            index += 1;
        }
        names.into_iter().collect()
    }
}

type Visited<'a> = HashSet<(&'a Utf8PathBuf, String)>;

/// One name can be both a value and a type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Space {
    Value,
    Type,
}

/// Where a name comes from.
#[derive(Clone, Copy)]
pub(crate) enum Found<'a> {
    Own(&'a Module<'a>, &'a Binding<'a>),
    /// All of another module, as by `import * as`.
    Namespace(&'a Module<'a>),
    /// Something from a package, the runtime or JSON, which is not looked into. `name` is `None` for all of it.
    Foreign {
        importer: &'a Module<'a>,
        from: &'a str,
        name: Option<&'a str>,
    },
}

/// Whether there is a `for await` outside any function.
fn awaits_in_a_loop(program: &Program<'_>) -> bool {
    struct Search(bool);
    impl<'a> Visit<'a> for Search {
        fn visit_function_body(&mut self, _: &FunctionBody<'a>) {}

        fn visit_for_of_statement(&mut self, it: &ForOfStatement<'a>) {
            self.0 |= it.r#await;
            walk::walk_for_of_statement(self, it);
        }
    }
    let mut search = Search(false);
    search.visit_program(program);
    search.0
}

fn is_too_deep(text: &str) -> bool {
    let step = |depth: usize, byte| match byte {
        b'(' | b'[' | b'{' => Some(depth + 1).filter(|depth| *depth <= MAX_BRACKETS),
        b')' | b']' | b'}' => Some(depth.saturating_sub(1)),
        _ => Some(depth),
    };
    text.bytes().try_fold(0, step).is_none()
}

/// A span of text, with the spans within it replaced.
pub(crate) fn edit(text: &str, span: Span, mut edits: Vec<(Span, String)>) -> String {
    edits.sort_by_key(|(span, _)| span.start);
    let between = |start: u32, end: u32| text.get(start as usize..end as usize).unwrap_or_default();
    let (mut edited, mut done) = (String::new(), span.start);
    for (old, new) in edits {
        edited.extend([between(done, old.start), &new]);
        done = old.end;
    }
    edited + between(done, span.end)
}
