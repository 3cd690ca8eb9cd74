//! From TypeScript types to JSON Schema.
//!
//! A schema never refuses what its type accepts: whatever would take a type checker to work out becomes `{}`.

mod operators;

use oxc_ast::ast::{
    TSLiteral, TSTupleElement, TSTupleType, TSType, TSTypeOperatorOperator, TSTypeParameterInstantiation,
};
use oxc_span::GetSpan;
use serde_json::{Map, Value, json};

use self::operators::{anything, array, describe, intersect, object, one_of, union};
use crate::names;
use crate::syntax::{
    Binding, MAX_DEPTH, Meaning, Members, Module, Parameter, Scope, Signature, Sources, Space, Type,
    constant, enum_members, import_path, literal, name_parts,
};

/// Types are written out in place, so a few lines could stand for millions of nodes.
const MOST_NODES: usize = 20_000;

/// The schema of a call's input: an object with one property for each parameter.
pub(crate) fn input<'a>(sources: &Sources<'a>, signature: &Signature<'a>) -> Value {
    let mut writer = Writer {
        sources,
        nodes: 0,
        depth: 0,
        open: Vec::new(),
        recursive: Vec::new(),
        definitions: Map::new(),
    };
    let properties = signature.parameters.iter().map(|parameter| {
        let is_required = !parameter.is_optional
            && !parameter.annotation.as_ref().is_some_and(|own| writer.may_be_absent(own));
        (parameter.name.clone(), writer.parameter(parameter), is_required)
    });
    let mut schema = object(properties.collect(), Some(false.into()));
    if let Some(schema) = schema.as_object_mut().filter(|_| !writer.definitions.is_empty()) {
        schema.insert("$defs".to_owned(), writer.definitions.into());
    }
    schema
}

struct Writer<'s, 'a> {
    sources: &'s Sources<'a>,
    nodes: usize,
    depth: usize,
    /// The named types that are being written.
    open: Vec<&'a Binding<'a>>,
    /// Those that refer to themselves, each with its name in `definitions`.
    recursive: Vec<(&'a Binding<'a>, String)>,
    definitions: Map<String, Value>,
}

impl<'a> Writer<'_, 'a> {
    fn parameter(&mut self, parameter: &Parameter<'a>) -> Value {
        let mut schema = match (&parameter.annotation, &parameter.default) {
            (Some(annotation), _) => self.write(annotation),
            (None, Some(default)) => operators::widened(default),
            (None, None) => anything(),
        };
        if parameter.is_rest && schema.get("type") != Some(&json!("array")) {
            schema = array(anything());
        }
        if let Some((schema, default)) = schema.as_object_mut().zip(parameter.default.clone()) {
            schema.insert("default".to_owned(), default);
        }
        describe(schema, &parameter.description)
    }

    fn may_be_absent(&self, written: &Type<'a>) -> bool {
        let is_undefined =
            |node: &TSType<'_>| matches!(node, TSType::TSUndefinedKeyword(_) | TSType::TSVoidKeyword(_));
        match self.sources.unalias(written.clone()).node {
            TSType::TSUnionType(options) => options.types.iter().any(is_undefined),
            node => is_undefined(node),
        }
    }

    fn write(&mut self, written: &Type<'a>) -> Value {
        self.nodes += 1;
        if self.nodes > MOST_NODES || self.depth > MAX_DEPTH {
            return anything();
        }
        self.depth += 1;
        let schema = self.node(written.node, &written.scope);
        self.depth -= 1;
        schema
    }

    fn all(&mut self, nodes: &'a [TSType<'a>], scope: &Scope<'a>) -> Vec<Value> {
        nodes.iter().map(|node| self.write(&scope.at(node))).collect()
    }

    fn node(&mut self, node: &'a TSType<'a>, scope: &Scope<'a>) -> Value {
        match node {
            TSType::TSStringKeyword(_) | TSType::TSTemplateLiteralType(_) => json!({ "type": "string" }),
            TSType::TSNumberKeyword(_) => json!({ "type": "number" }),
            TSType::TSBooleanKeyword(_) => json!({ "type": "boolean" }),
            TSType::TSNullKeyword(_) => json!({ "type": "null" }),
            TSType::TSObjectKeyword(_) => json!({ "type": ["object", "array"] }),
            TSType::TSNeverKeyword(_) | TSType::TSUndefinedKeyword(_) | TSType::TSVoidKeyword(_) => {
                union(Vec::new())
            }
            TSType::TSLiteralType(own) => {
                literal_type(&own.literal).map_or_else(anything, |value| one_of(vec![value]))
            }
            TSType::TSParenthesizedType(own) => self.write(&scope.at(&own.type_annotation)),
            TSType::TSArrayType(own) => array(self.write(&scope.at(&own.element_type))),
            TSType::TSTupleType(own) => self.tuple(own, scope),
            TSType::TSUnionType(own) => union(self.all(&own.types, scope)),
            TSType::TSIntersectionType(own) => intersect(self.all(&own.types, scope)),
            TSType::TSTypeLiteral(own) if own.members.is_empty() => anything(),
            TSType::TSTypeLiteral(own) => self.members(scope.members(&own.members)),
            TSType::TSTypeOperatorType(own) => {
                match (own.operator, self.write(&scope.at(&own.type_annotation))) {
                    (TSTypeOperatorOperator::Keyof, inner) => operators::keys(&inner),
                    (_, inner) => inner,
                }
            }
            TSType::TSIndexedAccessType(own) => operators::index(
                &self.write(&scope.at(&own.object_type)),
                &self.write(&scope.at(&own.index_type)),
            ),
            TSType::TSTypeQuery(own) => {
                let meaning = own
                    .expr_name
                    .as_ts_type_name()
                    .map(|name| self.sources.meaning(scope, &name_parts(name), Space::Value));
                meaning
                    .and_then(|meaning| constant(&meaning))
                    .map_or_else(anything, |(value, is_exact)| operators::of_value(&value, is_exact))
            }
            TSType::TSTypeReference(own) => {
                let name = name_parts(&own.type_name);
                let meaning = self.sources.meaning(scope, &name, Space::Type);
                if matches!(meaning, Meaning::Global)
                    && ["Date", "Map", "Set", "URL", "RegExp", "Uint8Array"].contains(&name.concat().as_str())
                {
                    self.not_json(node, scope);
                }
                self.reference(meaning, &name, own.type_arguments.as_deref(), scope)
            }
            TSType::TSImportType(own) => {
                let name = import_path(own);
                let meaning =
                    self.sources.meaning_in(scope.module, own.source.value.as_str(), &name, Space::Type);
                self.reference(meaning, &name, own.type_arguments.as_deref(), scope)
            }
            TSType::TSBigIntKeyword(_) | TSType::TSFunctionType(_) | TSType::TSSymbolKeyword(_) => {
                self.not_json(node, scope);
                anything()
            }
            _ => anything(),
        }
    }

    fn not_json(&self, node: &TSType<'_>, scope: &Scope<'a>) {
        let message =
            format!("arguments travel as JSON, which cannot hold `{}`", node.span().source_text(scope.text));
        self.sources.warn(scope.module, node.span().start, "not-json", message);
    }

    fn tuple(&mut self, tuple: &'a TSTupleType<'a>, scope: &Scope<'a>) -> Value {
        let (mut items, mut required) = (Vec::new(), 0);
        for element in &tuple.element_types {
            let (element, is_optional) = match element {
                TSTupleElement::TSNamedTupleMember(named) => (&named.element_type, named.optional),
                other => (other, false),
            };
            let node = match element {
                TSTupleElement::TSRestType(_) => return json!({ "type": "array", "minItems": required }),
                TSTupleElement::TSOptionalType(own) => &own.type_annotation,
                other => {
                    required += usize::from(!is_optional);
                    other.to_ts_type()
                }
            };
            items.push(self.write(&scope.at(node)));
        }
        operators::tuple(items, required)
    }

    fn members(&mut self, members: Members<'a>) -> Value {
        let (mut properties, mut others) = (Vec::new(), None);
        for (key, member) in members.into_iter().filter(|(_, member)| member.method.is_none()) {
            let annotation = member.annotation.map(|node| member.scope.at(node));
            let schema = describe(
                annotation.as_ref().map_or_else(anything, |own| self.write(own)),
                &member.doc.prose(),
            );
            let is_required = !member.is_optional && !annotation.is_some_and(|own| self.may_be_absent(&own));
            match key {
                Some(key) => properties.push((key, schema, is_required)),
                None => others = Some(schema),
            }
        }
        object(properties, others)
    }

    fn reference(
        &mut self,
        meaning: Meaning<'a>,
        name: &[&str],
        arguments: Option<&'a TSTypeParameterInstantiation<'a>>,
        scope: &Scope<'a>,
    ) -> Value {
        let given = scope.arguments_in(arguments);
        match meaning {
            Meaning::Parameter(Some(argument)) => self.write(&argument),
            Meaning::Own(_, Binding::Enum { declaration, .. }, member) => {
                enum_members(declaration, &member).map_or_else(anything, one_of)
            }
            Meaning::Own(module, binding, _) => {
                self.named(module, binding, name.last().copied().unwrap_or_default(), &given)
            }
            Meaning::Global => {
                operators::standard(&name.join("."), given.iter().map(|own| self.write(own)).collect())
            }
            _ => anything(),
        }
    }

    fn named(
        &mut self,
        module: &'a Module<'a>,
        binding: &'a Binding<'a>,
        name: &str,
        given: &[Type<'a>],
    ) -> Value {
        let key = |writer: &Self| {
            writer.recursive.iter().find(|(own, _)| std::ptr::eq(*own, binding)).map(|(_, key)| key.clone())
        };
        // Each use of a generic type is another type, so only the limit on depth ends its recursion.
        if given.is_empty() && self.open.iter().any(|own| std::ptr::eq(*own, binding)) {
            let key = key(self).unwrap_or_else(|| {
                let plain = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
                let key =
                    names::first_free(&plain, |key| self.recursive.iter().all(|(_, taken)| taken != key));
                self.recursive.push((binding, key.clone()));
                key
            });
            return json!({ "$ref": format!("#/$defs/{key}") });
        }
        if self.open.iter().filter(|own| std::ptr::eq(**own, binding)).count() > 2 {
            return anything();
        }
        self.open.push(binding);
        let schema = self.declaration(&Scope::of(module), binding, given);
        self.open.pop();
        self.definitions.extend(key(self).filter(|_| given.is_empty()).map(|key| (key, schema.clone())));
        schema
    }

    fn declaration(&mut self, scope: &Scope<'a>, binding: &'a Binding<'a>, given: &[Type<'a>]) -> Value {
        let (at, schema) = match binding {
            Binding::Alias { at, alias } => (
                at,
                self.write(
                    &scope.applying(alias.type_parameters.as_deref(), given).at(&alias.type_annotation),
                ),
            ),
            Binding::Class { at, class } => {
                (at, self.members(scope.applying(class.type_parameters.as_deref(), given).fields(class)))
            }
            Binding::Interface { at, parts } => {
                let mut schemas = Vec::new();
                for part in parts {
                    let scope = scope.applying(part.type_parameters.as_deref(), given);
                    for base in &part.extends {
                        let name = name_parts(&base.type_name);
                        let meaning = self.sources.meaning(&scope, &name, Space::Type);
                        schemas.push(self.reference(meaning, &name, base.type_arguments.as_deref(), &scope));
                    }
                    if !part.body.body.is_empty() {
                        schemas.push(self.members(scope.members(&part.body.body)));
                    }
                }
                (at, intersect(schemas))
            }
            _ => return anything(),
        };
        describe(schema, &scope.module.doc(*at).prose())
    }
}

fn literal_type(written: &TSLiteral<'_>) -> Option<Value> {
    match written {
        TSLiteral::BooleanLiteral(own) => Some(own.value.into()),
        TSLiteral::StringLiteral(own) => Some(own.value.as_str().into()),
        TSLiteral::TemplateLiteral(own) => Some(own.single_quasi()?.as_str().into()),
        TSLiteral::NumericLiteral(own) => serde_json::from_str(&own.value.to_string()).ok(),
        TSLiteral::UnaryExpression(own) => {
            serde_json::from_str(&format!("-{}", literal(&own.argument)?)).ok()
        }
        TSLiteral::BigIntLiteral(_) => None,
    }
}
