//! What an export is, as far as can be told without running it.

use std::cell::Cell;

use indexmap::IndexMap;
use oxc_ast::ast::{
    ArrayExpressionElement, BindingPattern, Class, ClassElement, Expression, FormalParameters, Function,
    MethodDefinitionKind, ObjectExpression, ObjectPropertyKind, PropertyKind, TSAccessibility, TSType,
    TSTypeAnnotation, TSTypeParameterDeclaration, UnaryOperator,
};
use oxc_span::GetSpan;
use serde_json::Value as Json;

use super::module::required;
use super::{Binding, Doc, Found, MAX_DEPTH, Member, Module, Scope, Sources, Space, Type};
use crate::names;

/// Objects can share parts, so that a few lines stand for millions of paths.
const MOST_STEPS: usize = 100_000;

pub(crate) enum Value<'a> {
    Function(Signature<'a>),
    Object(IndexMap<String, Value<'a>>),
    /// Certainly no tool.
    Data,
    /// Only running it would tell.
    Unknown(&'a Module<'a>, u32),
}

pub(crate) struct Signature<'a> {
    pub(crate) at: u32,
    pub(crate) doc: Doc<'a>,
    /// Without its own type parameters.
    pub(crate) scope: Scope<'a>,
    pub(crate) generics: Option<&'a TSTypeParameterDeclaration<'a>>,
    pub(crate) parameters: Vec<Parameter<'a>>,
    pub(crate) result: Option<Type<'a>>,
}

pub(crate) struct Parameter<'a> {
    pub(crate) name: String,
    pub(crate) annotation: Option<Type<'a>>,
    pub(crate) default: Option<Json>,
    pub(crate) is_optional: bool,
    pub(crate) is_rest: bool,
    pub(crate) description: String,
}

/// What is known of a value from where it stands.
#[derive(Clone, Default)]
struct Setting<'a> {
    doc: Doc<'a>,
    /// The type that it was declared to have.
    hint: Option<Type<'a>>,
    depth: usize,
}

/// The parts that all ways of writing a function share.
type Head<'a> =
    (Option<&'a TSTypeParameterDeclaration<'a>>, &'a FormalParameters<'a>, Option<&'a TSTypeAnnotation<'a>>);

struct Reader<'s, 'a> {
    sources: &'s Sources<'a>,
    steps: Cell<usize>,
}

impl<'a> Sources<'a> {
    /// All that a module exports as a value. One with no name is the whole of `module.exports`.
    pub(crate) fn exports(&self, module: &'a Module<'a>) -> IndexMap<Option<String>, Value<'a>> {
        Reader { sources: self, steps: Cell::new(0) }.either_exports(module, 0)
    }
}

impl<'a> Reader<'_, 'a> {
    fn either_exports(&self, module: &'a Module<'a>, depth: usize) -> IndexMap<Option<String>, Value<'a>> {
        let named = |(name, value)| (Some(name), value);
        if !module.is_commonjs() {
            return self.exports(module, depth).into_iter().map(named).collect();
        }
        let mut exports = IndexMap::new();
        for (name, binding) in module.assigned() {
            match (name, self.found(Found::Own(module, binding), Setting { depth, ..Setting::default() })) {
                (None, Value::Object(properties)) => exports.extend(properties.into_iter().map(named)),
                (name, value) => drop(exports.insert(name.map(str::to_owned), value)),
            }
        }
        exports
    }

    /// What `require` gives for one of the user's files, or its property of this name.
    fn required(
        &self,
        module: &Module<'a>,
        from: &str,
        name: Option<&str>,
        mut setting: Setting<'a>,
    ) -> Option<Value<'a>> {
        let other = self.sources.imported(module, from).filter(|_| !self.is_spent(&mut setting))?;
        let mut exports = self.either_exports(other, setting.depth);
        exports.shift_remove(&name.map(str::to_owned)).or_else(|| {
            let properties = exports.into_iter().filter_map(|(name, value)| Some((name?, value)));
            name.is_none().then(|| Value::Object(properties.collect()))
        })
    }

    fn exports(&self, module: &'a Module<'a>, depth: usize) -> IndexMap<String, Value<'a>> {
        let value = |name: &str| {
            let found = self.sources.export(module, name, Space::Value)?;
            Some((name.to_owned(), self.found(found, Setting { depth, ..Setting::default() })))
        };
        self.sources.export_names(module).into_iter().filter_map(value).collect()
    }

    fn is_spent(&self, setting: &mut Setting<'a>) -> bool {
        setting.depth += 1;
        self.steps.replace(self.steps.get() + 1) > MOST_STEPS || setting.depth > MAX_DEPTH
    }

    fn found(&self, found: Found<'a>, mut setting: Setting<'a>) -> Value<'a> {
        let (module, binding) = match found {
            Found::Own(module, binding) => (module, binding),
            Found::Namespace(module) if self.is_spent(&mut setting) => return Value::Unknown(module, 0),
            Found::Namespace(module) => return Value::Object(self.exports(module, setting.depth)),
            Found::Foreign { importer, .. } => {
                return self.hinted(&setting).unwrap_or(Value::Unknown(importer, 0));
            }
        };
        let documented = |at: &u32| Setting { doc: setting.doc.or(module.doc(*at)), ..setting.clone() };
        match binding {
            Binding::Function { at, function } => self.function(module, head(function), &documented(at)),
            Binding::Expression { at, expression } => self.expression(module, expression, documented(at)),
            Binding::Variable { at, declarator } => {
                let hint = Scope::of(module)
                    .annotated(declarator.type_annotation.as_deref())
                    .or(setting.hint.clone());
                let setting = Setting { hint, ..documented(at) };
                declarator.init.as_ref().map_or(Value::Data, |init| self.expression(module, init, setting))
            }
            Binding::Required { at, from, name } => {
                self.required(module, from, Some(name), setting).unwrap_or(Value::Unknown(module, *at))
            }
            Binding::Opaque { at } => Value::Unknown(module, *at),
            _ => Value::Data,
        }
    }

    fn expression(
        &self,
        module: &'a Module<'a>,
        expression: &'a Expression<'a>,
        mut setting: Setting<'a>,
    ) -> Value<'a> {
        let unknown = Value::Unknown(module, expression.span().start);
        if self.is_spent(&mut setting) {
            return unknown;
        }
        let typed = |node: &'a TSType<'a>| {
            let hint = Some(Scope::of(module).at(node)).filter(|_| !node.is_const_type_reference());
            Setting { hint: setting.hint.clone().or(hint), ..setting.clone() }
        };
        let inner = Setting { depth: setting.depth, ..Setting::default() };
        let value = match expression {
            Expression::ArrowFunctionExpression(own) => Some(self.function(
                module,
                (own.type_parameters.as_deref(), &own.params, own.return_type.as_deref()),
                &setting,
            )),
            Expression::FunctionExpression(own) => Some(self.function(module, head(own), &setting)),
            Expression::ObjectExpression(object) => Some(self.object(module, object, &setting)),
            Expression::ParenthesizedExpression(own) => {
                Some(self.expression(module, &own.expression, setting.clone()))
            }
            Expression::TSNonNullExpression(own) => {
                Some(self.expression(module, &own.expression, setting.clone()))
            }
            Expression::TSAsExpression(own) => {
                Some(self.expression(module, &own.expression, typed(&own.type_annotation)))
            }
            Expression::TSSatisfiesExpression(own) => {
                Some(self.expression(module, &own.expression, typed(&own.type_annotation)))
            }
            Expression::Identifier(name) => self
                .sources
                .lookup(module, name.name.as_str(), Space::Value)
                .map(|found| self.found(found, setting.clone())),
            Expression::StaticMemberExpression(member) => {
                match self.expression(module, &member.object, inner) {
                    Value::Object(mut properties) => properties.swap_remove(member.property.name.as_str()),
                    _ => None,
                }
            }
            Expression::CallExpression(call) if call.callee.is_specific_member_access("Object", "freeze") => {
                call.arguments
                    .first()
                    .and_then(|argument| argument.as_expression())
                    .map(|own| self.expression(module, own, setting.clone()))
            }
            Expression::CallExpression(_) => {
                required(expression).and_then(|from| self.required(module, from, None, inner))
            }
            Expression::NewExpression(new) => self.instance(module, &new.callee, &inner),
            Expression::ArrayExpression(_)
            | Expression::BinaryExpression(_)
            | Expression::ClassExpression(_)
            | Expression::TemplateLiteral(_)
            | Expression::UnaryExpression(_) => Some(Value::Data),
            other => other.is_literal().then_some(Value::Data),
        };
        value.or_else(|| self.hinted(&setting)).unwrap_or(unknown)
    }

    fn object(
        &self,
        module: &'a Module<'a>,
        object: &'a ObjectExpression<'a>,
        setting: &Setting<'a>,
    ) -> Value<'a> {
        let hints = setting.hint.clone().map(|hint| self.sources.own_members(hint)).unwrap_or_default();
        let (mut properties, inner) =
            (IndexMap::new(), Setting { depth: setting.depth, ..Setting::default() });
        for property in &object.properties {
            let at = property.span().start;
            match property {
                ObjectPropertyKind::SpreadProperty(spread) => {
                    match self.expression(module, &spread.argument, inner.clone()) {
                        Value::Object(more) => properties.extend(more),
                        other => drop(properties.insert(
                            format!("[{}]", spread.span.source_text(module.program.source_text)),
                            other,
                        )),
                    }
                }
                ObjectPropertyKind::ObjectProperty(own) if own.kind == PropertyKind::Init => {
                    let Some(key) = own.key.static_name().map(String::from) else {
                        properties.insert("[computed]".to_owned(), Value::Unknown(module, at));
                        continue;
                    };
                    let member = hints.get(&Some(key.clone()));
                    let doc = module.doc(at).or(member.map(|member| member.doc).unwrap_or_default());
                    let value = member.and_then(|member| self.method(member, doc)).unwrap_or_else(|| {
                        let hint = member.and_then(|member| Some(member.scope.at(member.annotation?)));
                        self.expression(module, &own.value, Setting { doc, hint, depth: setting.depth })
                    });
                    properties.insert(key, value);
                }
                ObjectPropertyKind::ObjectProperty(_) => {}
            }
        }
        Value::Object(properties)
    }

    /// An instance of one of the user's classes is an object of its public methods, its bases' included.
    fn instance(
        &self,
        module: &'a Module<'a>,
        class: &'a Expression<'a>,
        setting: &Setting<'a>,
    ) -> Option<Value<'a>> {
        let found =
            self.sources.lookup(module, class.get_identifier_reference()?.name.as_str(), Space::Value);
        let mut setting = setting.clone();
        let (module, class): (_, &Class<'_>) = match found {
            Some(Found::Own(module, Binding::Class { class, .. })) if !self.is_spent(&mut setting) => {
                (module, class)
            }
            // A `Map`, a `Date` or the like.
            None => return Some(Value::Data),
            _ => return None,
        };
        let mut methods = match class
            .heritage
            .as_ref()
            .and_then(|base| self.instance(module, &base.expression, &setting))
        {
            Some(Value::Object(inherited)) => inherited,
            _ => IndexMap::new(),
        };
        for element in class.body.body.iter().filter(|element| !element.r#static()) {
            let setting = Setting { doc: module.doc(element.span().start), ..setting.clone() };
            let value = match element {
                _ if element.accessibility().is_some_and(|access| access != TSAccessibility::Public) => {
                    Value::Data
                }
                ClassElement::MethodDefinition(own) if own.kind == MethodDefinitionKind::Method => {
                    self.function(module, head(&own.value), &setting)
                }
                ClassElement::PropertyDefinition(own) => {
                    let function = own.value.as_ref().filter(|value| value.is_function());
                    function.map_or(Value::Data, |function| self.expression(module, function, setting))
                }
                _ => continue,
            };
            methods.extend(element.static_name().map(|name| (name.into_owned(), value)));
        }
        Some(Value::Object(methods))
    }

    fn method(&self, member: &Member<'a>, doc: Doc<'a>) -> Option<Value<'a>> {
        let method = member.method?;
        Some(self.signature(
            &member.scope,
            (method.type_parameters.as_deref(), &method.params, method.return_type.as_deref()),
            doc,
        ))
    }

    /// What a declared type alone says that a value is.
    fn hinted(&self, setting: &Setting<'a>) -> Option<Value<'a>> {
        let (Type { node, scope }, mut setting) =
            (self.sources.unalias(setting.hint.clone()?), setting.clone());
        if let TSType::TSFunctionType(own) = node {
            return Some(self.signature(
                &scope,
                (own.type_parameters.as_deref(), &own.params, Some(&own.return_type)),
                setting.doc,
            ));
        } else if node.is_keyword_or_literal() && !matches!(node, TSType::TSAnyKeyword(_))
            || matches!(node, TSType::TSArrayType(_))
        {
            return Some(Value::Data);
        }
        let members = Some(self.sources.own_members(scope.at(node)))
            .filter(|members| !members.is_empty() && !self.is_spent(&mut setting))?;
        let property = |(key, member): (Option<String>, Member<'a>)| {
            let inner = Setting {
                doc: member.doc,
                hint: member.annotation.map(|node| member.scope.at(node)),
                depth: setting.depth,
            };
            Some((key?, self.method(&member, member.doc).or_else(|| self.hinted(&inner))?))
        };
        Some(Value::Object(members.into_iter().filter_map(property).collect()))
    }

    /// A function that is not fully annotated takes its signature from the type that it was declared to have.
    fn function(&self, module: &'a Module<'a>, head: Head<'a>, setting: &Setting<'a>) -> Value<'a> {
        let (_, parameters, result) = head;
        let is_annotated =
            result.is_some() && parameters.items.iter().all(|parameter| parameter.type_annotation.is_some());
        let declared = if is_annotated { None } else { self.hinted(setting) };
        declared
            .filter(|value| matches!(value, Value::Function(_)))
            .unwrap_or_else(|| self.signature(&Scope::of(module), head, setting.doc))
    }

    fn signature(&self, outer: &Scope<'a>, (generics, list, result): Head<'a>, doc: Doc<'a>) -> Value<'a> {
        let (scope, mut parameters) = (outer.applying(generics, &[]), Vec::<Parameter<'a>>::new());
        let is_javascript = scope.module.program.source_type.is_javascript();
        let commented =
            |text: Option<String>| self.sources.type_from(&scope, &text.filter(|_| is_javascript)?);
        let plain = list
            .items
            .iter()
            .map(|own| (&own.pattern, &own.type_annotation, own.initializer.as_deref(), own.optional, false));
        let rest = list.rest.iter().map(|own| (&own.rest.argument, &own.type_annotation, None, true, true));
        for (pattern, annotation, default, is_optional, is_rest) in plain.chain(rest) {
            let name = parameter_name(pattern, list, &parameters);
            let tag = doc.parameter(&name);
            let type_text = tag
                .type_text
                .map(|text| text.strip_prefix("...").map_or(text.clone(), |item| format!("({item})[]")));
            parameters.push(Parameter {
                name,
                annotation: scope.annotated(annotation.as_deref()).or_else(|| commented(type_text)),
                default: default.and_then(literal),
                is_optional: is_optional || default.is_some() || (tag.is_optional && is_javascript),
                is_rest,
                description: tag.text,
            });
        }
        let result = scope.annotated(result).or_else(|| commented(doc.returns().type_text));
        Value::Function(Signature {
            at: list.span.start,
            doc,
            scope: outer.clone(),
            generics,
            parameters,
            result,
        })
    }
}

fn head<'a>(function: &'a Function<'a>) -> Head<'a> {
    (function.type_parameters.as_deref(), &function.params, function.return_type.as_deref())
}

/// A parameter that is taken apart has no name of its own.
fn parameter_name(
    pattern: &BindingPattern<'_>,
    list: &FormalParameters<'_>,
    earlier: &[Parameter<'_>],
) -> String {
    let is_written = |name: &str| {
        list.items.iter().any(|own| own.pattern.get_identifier_name().is_some_and(|own| own == name))
    };
    let made_up = || {
        names::first_free("options", |name| !is_written(name) && earlier.iter().all(|own| own.name != name))
    };
    pattern.get_identifier_name().map_or_else(made_up, |name| name.to_string())
}

/// The JSON that an expression spells out.
pub(crate) fn literal(expression: &Expression<'_>) -> Option<Json> {
    let number = |value: f64| serde_json::from_str(&value.to_string()).ok();
    match expression.get_inner_expression() {
        Expression::NullLiteral(_) => Some(Json::Null),
        Expression::BooleanLiteral(own) => Some(own.value.into()),
        Expression::StringLiteral(own) => Some(own.value.as_str().into()),
        Expression::TemplateLiteral(own) => Some(own.single_quasi()?.as_str().into()),
        Expression::NumericLiteral(own) => number(own.value),
        Expression::UnaryExpression(own) if own.operator == UnaryOperator::UnaryNegation => {
            number(-literal(&own.argument)?.as_f64()?)
        }
        Expression::ArrayExpression(own) => {
            own.elements.iter().map(|item| literal(ArrayExpressionElement::as_expression(item)?)).collect()
        }
        Expression::ObjectExpression(own) => {
            let pair = |property: &ObjectPropertyKind<'_>| {
                let property = property.as_property()?;
                Some((property.key.static_name()?.into_owned(), literal(&property.value)?))
            };
            own.properties.iter().map(pair).collect::<Option<_>>().map(Json::Object)
        }
        _ => None,
    }
}
