//! Types as they are written, each with the place that gives its names their meaning.

use std::rc::Rc;

use indexmap::IndexMap;
use oxc_ast::ast::{
    Class, ClassElement, Expression, Statement, TSAccessibility, TSEnumDeclaration, TSImportType,
    TSImportTypeQualifier, TSMethodSignature, TSSignature, TSType, TSTypeAnnotation, TSTypeName,
    TSTypeParameterDeclaration, TSTypeParameterInstantiation,
};
use oxc_parser::Parser;
use oxc_span::SourceType;
use serde_json::Value;

use super::{Binding, Doc, Found, MAX_DEPTH, Module, Sources, Space, is_too_deep, literal};

/// Where a type is written.
#[derive(Clone)]
pub(crate) struct Scope<'a> {
    pub(crate) module: &'a Module<'a>,
    /// What its spans point into: the module's text, or that of a type from a comment.
    pub(crate) text: &'a str,
    /// Type parameters, and what each stands for if that is known.
    arguments: Rc<Vec<(&'a str, Option<Type<'a>>)>>,
}

#[derive(Clone)]
pub(crate) struct Type<'a> {
    pub(crate) node: &'a TSType<'a>,
    pub(crate) scope: Scope<'a>,
}

/// What a dotted name in a type refers to.
pub(crate) enum Meaning<'a> {
    Parameter(Option<Type<'a>>),
    /// Something declared in the user's files, and the parts of the name that follow it.
    Own(&'a Module<'a>, &'a Binding<'a>, Vec<&'a str>),
    /// An import that is not looked into, and the names from there.
    Foreign {
        importer: &'a Module<'a>,
        from: &'a str,
        path: Vec<&'a str>,
    },
    /// Not declared in the file.
    Global,
    /// Imported from a file that does not export it.
    Missing,
}

/// A property or a method of an object type.
#[derive(Clone)]
pub(crate) struct Member<'a> {
    pub(crate) annotation: Option<&'a TSType<'a>>,
    pub(crate) method: Option<&'a TSMethodSignature<'a>>,
    pub(crate) is_optional: bool,
    pub(crate) doc: Doc<'a>,
    pub(crate) scope: Scope<'a>,
}

/// The members of an object type. The key `None` is its index signature.
pub(crate) type Members<'a> = IndexMap<Option<String>, Member<'a>>;

impl<'a> Scope<'a> {
    pub(crate) fn of(module: &'a Module<'a>) -> Self {
        Self { module, text: module.program.source_text, arguments: Rc::default() }
    }

    pub(crate) fn at(&self, node: &'a TSType<'a>) -> Type<'a> {
        Type { node, scope: self.clone() }
    }

    pub(crate) fn annotated(&self, annotation: Option<&'a TSTypeAnnotation<'a>>) -> Option<Type<'a>> {
        annotation.map(|annotation| self.at(&annotation.type_annotation))
    }

    pub(crate) fn arguments_in(&self, list: Option<&'a TSTypeParameterInstantiation<'a>>) -> Vec<Type<'a>> {
        list.iter().flat_map(|list| &list.params).map(|node| self.at(node)).collect()
    }

    /// Gives each type parameter its argument, else its default, else its constraint.
    pub(crate) fn applying(
        &self,
        parameters: Option<&'a TSTypeParameterDeclaration<'a>>,
        given: &[Type<'a>],
    ) -> Self {
        let mut scope = self.clone();
        for (index, parameter) in parameters.iter().flat_map(|list| &list.params).enumerate() {
            let fallback =
                || parameter.default.as_ref().or(parameter.constraint.as_ref()).map(|node| scope.at(node));
            let argument = given.get(index).cloned().or_else(fallback);
            Rc::make_mut(&mut scope.arguments).push((parameter.name.name.as_str(), argument));
        }
        scope
    }

    pub(crate) fn members(&self, signatures: &'a [TSSignature<'a>]) -> Members<'a> {
        let member = |signature: &'a TSSignature<'a>| {
            let (key, annotation, method, is_optional, at) = match signature {
                TSSignature::TSPropertySignature(own) => {
                    (Some(&own.key), own.type_annotation.as_deref(), None, own.optional, own.span.start)
                }
                TSSignature::TSMethodSignature(own) => {
                    (Some(&own.key), None, Some(&**own), own.optional, own.span.start)
                }
                TSSignature::TSIndexSignature(own) => {
                    (None, Some(&*own.type_annotation), None, true, own.span.start)
                }
                _ => return None,
            };
            let key = match key {
                Some(key) => Some(key.static_name()?.into_owned()),
                None => None,
            };
            Some((key, Member { method, ..self.member(annotation, is_optional, at) }))
        };
        signatures.iter().filter_map(member).collect()
    }

    /// What JSON keeps of an instance: its public fields.
    pub(crate) fn fields(&self, class: &'a Class<'a>) -> Members<'a> {
        let is_public =
            |access: Option<TSAccessibility>| access.is_none_or(|access| access == TSAccessibility::Public);
        let mut fields = Members::new();
        for element in &class.body.body {
            match element {
                ClassElement::PropertyDefinition(field)
                    if !field.r#static && is_public(field.accessibility) =>
                {
                    let member =
                        self.member(field.type_annotation.as_deref(), field.optional, field.span.start);
                    fields.extend(field.key.static_name().map(|name| (Some(name.into_owned()), member)));
                }
                ClassElement::MethodDefinition(method) => {
                    for field in method
                        .value
                        .params
                        .items
                        .iter()
                        .filter(|own| own.has_modifier() && is_public(own.accessibility))
                    {
                        let member =
                            self.member(field.type_annotation.as_deref(), field.optional, field.span.start);
                        fields.extend(
                            field.pattern.get_identifier_name().map(|name| (Some(name.to_string()), member)),
                        );
                    }
                }
                _ => {}
            }
        }
        fields
    }

    fn member(&self, annotation: Option<&'a TSTypeAnnotation<'a>>, is_optional: bool, at: u32) -> Member<'a> {
        let is_in_file = std::ptr::eq(self.text, self.module.program.source_text);
        let doc = if is_in_file { self.module.doc(at) } else { Doc::default() };
        Member {
            annotation: annotation.map(|own| &own.type_annotation),
            method: None,
            is_optional,
            doc,
            scope: self.clone(),
        }
    }
}

impl<'a> Sources<'a> {
    pub(crate) fn meaning(&self, scope: &Scope<'a>, name: &[&'a str], space: Space) -> Meaning<'a> {
        let Some((first, rest)) = name.split_first() else { return Meaning::Missing };
        if let Some((_, argument)) =
            scope.arguments.iter().rfind(|(own, _)| own == first && space == Space::Type)
        {
            return Meaning::Parameter(argument.clone());
        }
        match scope.module.local(first, space) {
            Some(_) => self.within(self.lookup(scope.module, first, space), rest, space),
            None => Meaning::Global,
        }
    }

    /// The meaning of `import("from").name`.
    pub(crate) fn meaning_in(
        &self,
        importer: &'a Module<'a>,
        from: &'a str,
        name: &[&'a str],
        space: Space,
    ) -> Meaning<'a> {
        let whole = self
            .imported(importer, from)
            .map_or(Found::Foreign { importer, from, name: None }, Found::Namespace);
        self.within(Some(whole), name, space)
    }

    fn within(&self, found: Option<Found<'a>>, rest: &[&'a str], space: Space) -> Meaning<'a> {
        match (found, rest) {
            (Some(Found::Own(module, binding)), _) => Meaning::Own(module, binding, rest.to_vec()),
            (Some(Found::Namespace(module)), [next, rest @ ..]) => {
                self.within(self.export(module, next, space), rest, space)
            }
            (Some(Found::Foreign { importer, from, name }), _) => {
                Meaning::Foreign { importer, from, path: name.iter().chain(rest).copied().collect() }
            }
            _ => Meaning::Missing,
        }
    }

    /// Follows aliases and type parameters until the type is neither.
    pub(crate) fn unalias(&self, mut written: Type<'a>) -> Type<'a> {
        for _ in 0..MAX_DEPTH {
            written = match written.node {
                TSType::TSParenthesizedType(inner) => written.scope.at(&inner.type_annotation),
                TSType::TSTypeReference(reference) => {
                    match self.meaning(&written.scope, &name_parts(&reference.type_name), Space::Type) {
                        Meaning::Parameter(Some(argument)) => argument,
                        Meaning::Own(module, Binding::Alias { alias, .. }, _) => {
                            let given = written.scope.arguments_in(reference.type_arguments.as_deref());
                            Scope::of(module)
                                .applying(alias.type_parameters.as_deref(), &given)
                                .at(&alias.type_annotation)
                        }
                        _ => break,
                    }
                }
                _ => break,
            };
        }
        written
    }

    /// The members that an object type or an interface itself declares.
    pub(crate) fn own_members(&self, written: Type<'a>) -> Members<'a> {
        let Type { node, scope } = self.unalias(written);
        match node {
            TSType::TSTypeLiteral(object) => scope.members(&object.members),
            TSType::TSTypeReference(reference) => {
                match self.meaning(&scope, &name_parts(&reference.type_name), Space::Type) {
                    Meaning::Own(module, Binding::Interface { parts, .. }, _) => {
                        let given = scope.arguments_in(reference.type_arguments.as_deref());
                        let members = parts.iter().map(|part| {
                            Scope::of(module)
                                .applying(part.type_parameters.as_deref(), &given)
                                .members(&part.body.body)
                        });
                        members.flatten().collect()
                    }
                    _ => Members::new(),
                }
            }
            _ => Members::new(),
        }
    }

    /// A type that a JavaScript file gives in a comment.
    pub(super) fn type_from(&self, scope: &Scope<'a>, written: &str) -> Option<Type<'a>> {
        let text =
            Some(self.arena.alloc_str(&format!("type T = {written}"))).filter(|text| !is_too_deep(text))?;
        let parsed = Some(Parser::new(self.arena, text, SourceType::ts()).parse())
            .filter(|parsed| parsed.diagnostics.is_empty())?;
        match self.arena.alloc(parsed.program).body.as_slice() {
            [Statement::TSTypeAliasDeclaration(alias)] => {
                Some(Scope { text, ..scope.clone() }.at(&alias.type_annotation))
            }
            _ => None,
        }
    }
}

pub(crate) fn name_parts<'a>(name: &TSTypeName<'a>) -> Vec<&'a str> {
    match name {
        TSTypeName::IdentifierReference(identifier) => vec![identifier.name.as_str()],
        TSTypeName::QualifiedName(name) => {
            name_parts(&name.left).into_iter().chain([name.right.name.as_str()]).collect()
        }
        TSTypeName::ThisExpression(_) => Vec::new(),
    }
}

/// The values of an enum, or of the one member in `only`; `None` if one is computed.
pub(crate) fn enum_members(declaration: &TSEnumDeclaration<'_>, only: &[&str]) -> Option<Vec<Value>> {
    let (mut next, mut values) = (Some(0), Vec::new());
    for member in &declaration.body.members {
        let value = member.initializer.as_ref().map_or(next.map(Value::from), literal)?;
        next = value.as_i64().and_then(|number| number.checked_add(1));
        if only.first().is_none_or(|name| member.id.static_name() == *name) {
            values.push(value);
        }
    }
    Some(values)
}

/// The names after `import("x")`.
pub(crate) fn import_path<'a>(import: &TSImportType<'a>) -> Vec<&'a str> {
    let (mut names, mut rest) = (Vec::new(), import.qualifier.as_ref());
    while let Some(qualifier) = rest {
        let name;
        (name, rest) = match qualifier {
            TSImportTypeQualifier::Identifier(own) => (own.name, None),
            TSImportTypeQualifier::QualifiedName(own) => (own.right.name, Some(&own.left)),
        };
        names.insert(0, name.as_str());
    }
    names
}

/// The value of a constant that is spelt out, and whether its type is exactly that value.
pub(crate) fn constant(meaning: &Meaning<'_>) -> Option<(Value, bool)> {
    let Meaning::Own(_, Binding::Variable { declarator, .. }, path) = meaning else { return None };
    let mut init = declarator.init.as_ref().filter(|_| declarator.type_annotation.is_none())?;
    if let Expression::TSSatisfiesExpression(checked) = init {
        init = &checked.expression;
    }
    let is_exact = match init {
        Expression::TSAsExpression(cast) => {
            Some(true).filter(|_| cast.type_annotation.is_const_type_reference())?
        }
        _ => false,
    };
    Some((path.iter().try_fold(literal(init)?, |value, key| value.get(key).cloned())?, is_exact))
}
