//! Points each import at the module or the package that it leads to.

use std::collections::BTreeSet;

use oxc_allocator::Allocator;
use oxc_ast::ast::{
    Argument, CallExpression, ExportAllDeclaration, ExportFromDeclaration, Expression, ImportDeclaration,
    ImportDeclarationSpecifier, ImportExpression, StringLiteral,
};
use oxc_ast_visit::{VisitMut, walk_mut};

use super::{Compiler, packages};
use crate::syntax::{Manner, Module, Target};
use crate::{Diagnostic, Severity};

pub(super) struct Imports<'c, 's, 'a, 'b> {
    pub(super) compiler: &'c mut Compiler<'s, 'a>,
    pub(super) arena: &'b Allocator,
    pub(super) module: &'a Module<'a>,
    /// Whether `require` is the runtime's, and not a name of the file's own.
    pub(super) has_require: bool,
}

impl<'b> Imports<'_, '_, '_, 'b> {
    /// `names` are those that a declaration takes from it. `import()` and `require` have none, and may stand in a
    /// `try` for something optional, so one that leads nowhere is only a warning.
    fn redirect(&mut self, source: &mut StringLiteral<'b>, manner: Manner, names: Option<BTreeSet<String>>) {
        let (compiler, written) = (&mut *self.compiler, source.value.as_str());
        if let Some(alias) = compiler.sources.dialect.aliases.get(written) {
            return self.set(source, alias);
        }
        let sibling = match compiler.sources.resolve(self.module, written, manner) {
            Target::Builtin => return,
            Target::Package(file) => {
                packages::add(&mut compiler.code.packages, &self.module.path, written, &file);
                let url = url::Url::from_file_path(&file).ok().filter(|_| matches!(manner, Manner::Import));
                return self.set(source, url.as_ref().map_or(file.as_str(), url::Url::as_str));
            }
            Target::Source(file) => compiler
                .sources
                .module(&file)
                .map(|module| compiler.add(module))
                .ok_or("it has errors".to_owned()),
            Target::Json(file) if !(compiler.may_import)(&file) => {
                Err("it is data that the policy keeps from tools".to_owned())
            }
            Target::Json(file) => compiler.add_json(&file).ok_or("it cannot be read".to_owned()),
            Target::Missing(why) => Err(why),
        };
        let name = sibling.unwrap_or_else(|why| {
            let fault =
                self.module.error(source.span.start, "import", format!("cannot import `{written}`: {why}"));
            let severity = if names.is_some() { Severity::Error } else { Severity::Warning };
            compiler.sources.report(Diagnostic { severity, ..fault.clone() });
            compiler.add_failure(&fault, manner, &names.unwrap_or_default())
        });
        self.set(source, &format!("./{name}"));
    }

    fn set(&self, source: &mut StringLiteral<'b>, specifier: &str) {
        (source.value, source.raw) = (self.arena.alloc_str(specifier).into(), None);
    }
}

impl<'b> VisitMut<'b> for Imports<'_, '_, '_, 'b> {
    fn visit_import_declaration(&mut self, it: &mut ImportDeclaration<'b>) {
        it.with_clause = None;
        let names = it.specifiers.iter().flatten().map(|specifier| match specifier {
            ImportDeclarationSpecifier::ImportSpecifier(named) => named.imported.name().to_string(),
            _ => "default".to_owned(),
        });
        self.redirect(&mut it.source, Manner::Import, Some(names.collect()));
    }

    fn visit_export_from_declaration(&mut self, it: &mut ExportFromDeclaration<'b>) {
        it.with_clause = None;
        let names = it.specifiers.iter().map(|specifier| specifier.local.name().to_string());
        self.redirect(&mut it.source, Manner::Import, Some(names.collect()));
    }

    fn visit_export_all_declaration(&mut self, it: &mut ExportAllDeclaration<'b>) {
        it.with_clause = None;
        self.redirect(&mut it.source, Manner::Import, Some(BTreeSet::new()));
    }

    fn visit_import_expression(&mut self, it: &mut ImportExpression<'b>) {
        if let Expression::StringLiteral(source) = &mut it.source {
            it.options = None;
            return self.redirect(source, Manner::Import, None);
        }
        let message = "what this imports is known only at run time, so it is not brought into the capsule";
        self.compiler.sources.warn(self.module, it.span.start, "import", message.to_owned());
        walk_mut::walk_import_expression(self, it);
    }

    fn visit_call_expression(&mut self, it: &mut CallExpression<'b>) {
        let is_require = self.has_require && it.callee.is_specific_id("require");
        match it.arguments.as_mut_slice() {
            [Argument::StringLiteral(source)] if is_require => self.redirect(source, Manner::Require, None),
            _ => walk_mut::walk_call_expression(self, it),
        }
    }
}
