//! The names at the top of one file.

mod commonjs;

use std::cell::OnceCell;
use std::collections::HashMap;

use camino::{Utf8Path, Utf8PathBuf};
use indexmap::IndexMap;
use oxc_ast::ast::{
    Class, Declaration, ExportDefaultDeclarationKind, Expression, Function, ImportDeclaration,
    ImportDeclarationSpecifier, Program, Statement, TSEnumDeclaration, TSInterfaceDeclaration,
    TSTypeAliasDeclaration, VariableDeclarator,
};
use oxc_span::GetSpan;

pub(super) use self::commonjs::required;
use super::{Doc, Space};
use crate::Diagnostic;

const BOTH: &[Space] = &[Space::Value, Space::Type];

/// What a name is bound to. `at` is the start of its statement, where its comment is attached.
pub(crate) enum Binding<'a> {
    /// `name` is `None` for the whole module.
    Import {
        from: &'a str,
        name: Option<&'a str>,
    },
    Function {
        at: u32,
        function: &'a Function<'a>,
    },
    Variable {
        at: u32,
        declarator: &'a VariableDeclarator<'a>,
    },
    Expression {
        at: u32,
        expression: &'a Expression<'a>,
    },
    Alias {
        at: u32,
        alias: &'a TSTypeAliasDeclaration<'a>,
    },
    /// An interface may be declared in parts.
    Interface {
        at: u32,
        parts: Vec<&'a TSInterfaceDeclaration<'a>>,
    },
    Enum {
        at: u32,
        declaration: &'a TSEnumDeclaration<'a>,
    },
    Class {
        at: u32,
        class: &'a Class<'a>,
    },
    /// A property of a module, as in `const { name } = require(from)`.
    Required {
        at: u32,
        from: &'a str,
        name: &'a str,
    },
    /// A `namespace`, or another name that a pattern binds.
    Opaque {
        at: u32,
    },
}

impl<'a> Binding<'a> {
    /// The name that a type has where it is declared.
    pub(crate) fn type_name(&self) -> Option<&'a str> {
        let id = match self {
            Self::Alias { alias, .. } => &alias.id,
            Self::Interface { parts, .. } => &parts.first()?.id,
            Self::Enum { declaration, .. } => &declaration.id,
            Self::Class { class, .. } => class.id.as_ref()?,
            _ => return None,
        };
        Some(id.name.as_str())
    }
}

enum Export<'a> {
    Local(&'a str),
    Direct(Binding<'a>),
}

pub(crate) struct Module<'a> {
    pub(crate) path: Utf8PathBuf,
    pub(crate) program: &'a Program<'a>,
    /// The source of each `export *`, with whether it is of types only.
    stars: Vec<(&'a str, bool)>,
    values: HashMap<&'a str, Binding<'a>>,
    types: HashMap<&'a str, Binding<'a>>,
    /// Each with whether it is exported as a type only.
    exports: IndexMap<&'a str, (Export<'a>, bool)>,
    /// What CommonJS assigns to each property of `module.exports`, or with no name to all of them, in order.
    assigned: Vec<(Option<&'a str>, Binding<'a>)>,
    docs: HashMap<u32, &'a str>,
    /// Where each line but the first starts.
    line_starts: OnceCell<Vec<usize>>,
}

impl<'a> Module<'a> {
    pub(super) fn new(path: &Utf8Path, program: &'a Program<'a>) -> Self {
        let docs = program.comments.iter().filter(|comment| comment.is_jsdoc());
        let docs = docs
            .map(|comment| (comment.attached_to, comment.span.source_text(program.source_text)))
            .collect();
        let (stars, values, types, exports, assigned, line_starts) = Default::default();
        let mut module = Self {
            path: path.to_owned(),
            program,
            stars,
            values,
            types,
            exports,
            assigned,
            docs,
            line_starts,
        };
        program.body.iter().for_each(|statement| module.add(statement));
        module
    }

    pub(super) fn local(&self, name: &str, space: Space) -> Option<&Binding<'a>> {
        if space == Space::Value { &self.values } else { &self.types }.get(name)
    }

    /// The modules that it exports whole.
    pub(super) fn stars(&self, space: Space) -> impl Iterator<Item = &'a str> {
        self.stars.iter().filter(move |(_, is_type)| space == Space::Type || !is_type).map(|(from, _)| *from)
    }

    pub(super) fn exported(&self, name: &str, space: Space) -> Option<&Binding<'a>> {
        match self.exports.get(name).filter(|(_, is_type)| space == Space::Type || !is_type)? {
            (Export::Local(name), _) => self.local(name, space),
            (Export::Direct(binding), _) => Some(binding),
        }
    }

    pub(super) fn export_names(&self) -> impl Iterator<Item = &'a str> {
        self.exports.keys().copied()
    }

    /// The name under which it exports one of its own values.
    pub(crate) fn name_of(&self, binding: &Binding<'a>) -> Option<&'a str> {
        self.export_names()
            .find(|name| self.exported(name, Space::Value).is_some_and(|own| std::ptr::eq(own, binding)))
    }

    /// The JSDoc comment before `offset`.
    pub(crate) fn doc(&self, offset: u32) -> Doc<'a> {
        Doc(self.docs.get(&offset).copied().unwrap_or_default())
    }

    pub(crate) fn error(&self, offset: u32, code: &'static str, message: String) -> Diagnostic {
        let (text, offset) = (self.program.source_text, offset as usize);
        let starts =
            self.line_starts.get_or_init(|| text.match_indices('\n').map(|(at, _)| at + 1).collect());
        let line = starts.partition_point(|start| *start <= offset);
        let start = line.checked_sub(1).and_then(|index| starts.get(index)).copied().unwrap_or_default();
        let column = text.get(start..offset).unwrap_or_default().chars().count() + 1;
        Diagnostic { line: line + 1, column, ..Diagnostic::error(&self.path, code, message) }
    }

    fn add(&mut self, statement: &'a Statement<'a>) {
        let at = statement.span().start;
        match statement {
            Statement::ImportDeclaration(import) => self.add_import(import),
            Statement::ExportDeclaration(export) => {
                for name in self.declare(at, &export.declaration) {
                    self.exports.insert(name, (Export::Local(name), false));
                }
            }
            Statement::ExportNamedDeclaration(export) => {
                for item in &export.specifiers {
                    let is_type = export.export_kind.is_type() || item.export_kind.is_type();
                    self.exports.insert(
                        item.exported.name().as_str(),
                        (Export::Local(item.local.name().as_str()), is_type),
                    );
                }
            }
            Statement::ExportFromDeclaration(export) => {
                for item in &export.specifiers {
                    let is_type = export.export_kind.is_type() || item.export_kind.is_type();
                    let binding = Binding::Import {
                        from: export.source.value.as_str(),
                        name: Some(item.local.name().as_str()),
                    };
                    self.exports.insert(item.exported.name().as_str(), (Export::Direct(binding), is_type));
                }
            }
            Statement::ExportAllDeclaration(export) => match &export.exported {
                Some(name) => {
                    let binding = Binding::Import { from: export.source.value.as_str(), name: None };
                    self.exports.insert(
                        name.name().as_str(),
                        (Export::Direct(binding), export.export_kind.is_type()),
                    );
                }
                None => self.stars.push((export.source.value.as_str(), export.export_kind.is_type())),
            },
            Statement::ExportDefaultDeclaration(export) => self.add_default(at, &export.declaration),
            Statement::TSExportAssignment(export) => self.assign(None, at, &export.expression),
            Statement::ExpressionStatement(statement) => self.add_expression(at, &statement.expression),
            other => drop(other.as_declaration().map(|declaration| self.declare(at, declaration))),
        }
    }

    fn add_import(&mut self, import: &'a ImportDeclaration<'a>) {
        for specifier in import.specifiers.iter().flatten() {
            let name = match specifier {
                ImportDeclarationSpecifier::ImportSpecifier(item) => Some(item.imported.name().as_str()),
                ImportDeclarationSpecifier::ImportDefaultSpecifier(_) => Some("default"),
                ImportDeclarationSpecifier::ImportNamespaceSpecifier(_) => None,
            };
            self.bind(specifier.local().name.as_str(), BOTH, || Binding::Import {
                from: import.source.value.as_str(),
                name,
            });
        }
    }

    fn add_default(&mut self, at: u32, declaration: &'a ExportDefaultDeclarationKind<'a>) {
        let export = match declaration {
            ExportDefaultDeclarationKind::FunctionDeclaration(function) => {
                match self.add_function(at, function) {
                    Some(name) => Export::Local(name),
                    None => Export::Direct(Binding::Function { at, function }),
                }
            }
            ExportDefaultDeclarationKind::ClassDeclaration(class) => {
                self.add_class(at, class).map_or(Export::Direct(Binding::Class { at, class }), Export::Local)
            }
            ExportDefaultDeclarationKind::TSInterfaceDeclaration(part) => {
                Export::Local(self.add_interface(at, part))
            }
            ExportDefaultDeclarationKind::Identifier(identifier) => Export::Local(identifier.name.as_str()),
            other => Export::Direct(Binding::Expression { at, expression: other.to_expression() }),
        };
        self.exports.insert("default", (export, false));
    }

    /// Gives the names that it binds.
    fn declare(&mut self, at: u32, declaration: &'a Declaration<'a>) -> Vec<&'a str> {
        let name = match declaration {
            Declaration::VariableDeclaration(variables) => {
                let mut names = Vec::new();
                for declarator in &variables.declarations {
                    let binding = || match declarator.id.is_binding_identifier() && !variables.declare {
                        true => Binding::Variable { at, declarator },
                        false => Binding::Opaque { at },
                    };
                    let bound = declarator.id.get_binding_identifiers();
                    names
                        .extend(bound.iter().map(|id| self.bind(id.name.as_str(), &[Space::Value], binding)));
                    self.add_required(at, declarator);
                }
                return names;
            }
            Declaration::FunctionDeclaration(function) => self.add_function(at, function),
            Declaration::ClassDeclaration(class) => self.add_class(at, class),
            Declaration::TSInterfaceDeclaration(part) => Some(self.add_interface(at, part)),
            Declaration::TSTypeAliasDeclaration(alias) => {
                Some(self.bind(alias.id.name.as_str(), &[Space::Type], || Binding::Alias { at, alias }))
            }
            Declaration::TSEnumDeclaration(declaration) => {
                Some(self.bind(declaration.id.name.as_str(), BOTH, || Binding::Enum { at, declaration }))
            }
            Declaration::TSNamespaceDeclaration(namespace) => {
                let name = namespace.id.name.as_str();
                self.values.entry(name).or_insert(Binding::Opaque { at });
                Some(name)
            }
            _ => None,
        };
        name.into_iter().collect()
    }

    /// Of a function with overloads, the implementation counts, with the first comment.
    fn add_function(&mut self, at: u32, function: &'a Function<'a>) -> Option<&'a str> {
        let name = function.id.as_ref()?.name.as_str();
        let at = match self.values.get(name) {
            Some(Binding::Function { at: first, .. }) if self.docs.contains_key(first) => *first,
            _ => at,
        };
        Some(self.bind(name, &[Space::Value], || Binding::Function { at, function }))
    }

    fn add_class(&mut self, at: u32, class: &'a Class<'a>) -> Option<&'a str> {
        Some(self.bind(class.id.as_ref()?.name.as_str(), BOTH, || Binding::Class { at, class }))
    }

    fn add_interface(&mut self, at: u32, part: &'a TSInterfaceDeclaration<'a>) -> &'a str {
        let name = part.id.name.as_str();
        if let Binding::Interface { parts, .. } =
            self.types.entry(name).or_insert(Binding::Interface { at, parts: Vec::new() })
        {
            parts.push(part);
        }
        name
    }

    fn bind(&mut self, name: &'a str, spaces: &[Space], binding: impl Fn() -> Binding<'a>) -> &'a str {
        for space in spaces {
            if *space == Space::Value { &mut self.values } else { &mut self.types }.insert(name, binding());
        }
        name
    }
}
