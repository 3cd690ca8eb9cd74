//! Makes each name in a copied type mean what it meant in its own file.

use oxc_ast::ast::{
    TSConditionalType, TSFunctionType, TSImportType, TSInferType, TSMappedType, TSMethodSignature,
    TSThisType, TSTypeParameterDeclaration, TSTypeParameterInstantiation, TSTypeQuery, TSTypeReference,
};
use oxc_ast_visit::{Visit, walk};
use oxc_span::{GetSpan, Span};
use serde_json::Value;

use super::printer::{Printer, names_in, union_of};
use crate::names::{self, quote};
use crate::syntax::{Binding, Meaning, Scope, Space, constant, enum_members, import_path, name_parts};

/// Finds the names in a piece of a type that must be written differently.
pub(super) struct Copier<'p, 's, 'a> {
    pub(super) printer: &'p mut Printer<'s, 'a>,
    pub(super) scope: &'p Scope<'a>,
    /// Type parameters that are declared within the copy.
    pub(super) own: Vec<&'a str>,
    pub(super) edits: Vec<(Span, String)>,
}

impl<'a> Copier<'_, '_, 'a> {
    pub(super) fn within(
        &mut self,
        parameters: Option<&TSTypeParameterDeclaration<'a>>,
        visit: impl FnOnce(&mut Self),
    ) {
        let before = self.own.len();
        self.own.extend(names_in(parameters));
        visit(self);
        self.own.truncate(before);
    }

    pub(super) fn rename(
        &mut self,
        whole: Span,
        span: Span,
        name: &[&'a str],
        arguments: Option<&TSTypeParameterInstantiation<'a>>,
    ) {
        if !name.first().is_some_and(|first| self.own.contains(first)) {
            self.replace(
                whole,
                span,
                self.printer.sources.meaning(self.scope, name, Space::Type),
                name,
                arguments,
            );
        }
    }

    /// `span` is the name within `whole`, which also holds the arguments.
    fn replace(
        &mut self,
        whole: Span,
        span: Span,
        meaning: Meaning<'a>,
        name: &[&str],
        arguments: Option<&TSTypeParameterInstantiation<'a>>,
    ) {
        let text = match meaning {
            Meaning::Parameter(argument) => Some(argument.map_or_else(
                || "unknown".to_owned(),
                |own| format!("({})", self.printer.print(&own, &self.own)),
            )),
            Meaning::Own(_, Binding::Enum { declaration, .. }, member) if !member.is_empty() => {
                Some(union_of(enum_members(declaration, &member)))
            }
            Meaning::Own(module, binding, rest) if rest.is_empty() => {
                Some(self.printer.global_name(module, binding, name.last().copied().unwrap_or("Type")))
            }
            Meaning::Foreign { importer, from, path } => {
                self.printer.specifier(importer, from).map(|from| imported(&from, &path))
            }
            Meaning::Global if name.first().is_some_and(|first| names::is_standard(first)) => {
                Some(name.join("."))
            }
            _ => None,
        };
        match text {
            Some(text) => {
                self.edits.push((span, text));
                arguments.into_iter().for_each(|list| self.visit_ts_type_parameter_instantiation(list));
            }
            None => self.give_up(whole, "unknown"),
        }
    }

    fn give_up(&mut self, span: Span, stand_in: &str) {
        let message = format!(
            "`{}` cannot be followed, so it is declared as `{stand_in}`",
            span.source_text(self.scope.text)
        );
        self.printer.sources.warn(self.scope.module, span.start, "unknown-type", message);
        self.edits.push((span, stand_in.to_owned()));
    }

    fn type_of(&self, meaning: &Meaning<'a>) -> Option<String> {
        if let Some((value, is_exact)) = constant(meaning) {
            return Some(format!("({})", type_of_value(&value, is_exact)));
        }
        let (from, path) = match meaning {
            Meaning::Own(module, binding, rest) => (
                self.printer.source(module)?,
                [module.name_of(binding)?].iter().chain(rest).copied().collect(),
            ),
            Meaning::Foreign { importer, from, path } => {
                (self.printer.specifier(importer, from)?, path.clone())
            }
            _ => return None,
        };
        Some(format!("typeof {}", imported(&from, &path)))
    }
}

impl<'a> Visit<'a> for Copier<'_, '_, 'a> {
    fn visit_ts_type_reference(&mut self, it: &TSTypeReference<'a>) {
        self.rename(it.span, it.type_name.span(), &name_parts(&it.type_name), it.type_arguments.as_deref());
    }

    fn visit_ts_import_type(&mut self, it: &TSImportType<'a>) {
        let (name, arguments) = (import_path(it), it.type_arguments.as_deref());
        let meaning =
            self.printer.sources.meaning_in(self.scope.module, it.source.value.as_str(), &name, Space::Type);
        self.replace(
            it.span,
            Span::new(it.span.start, arguments.map_or(it.span.end, |list| list.span.start)),
            meaning,
            &name,
            arguments,
        );
    }

    fn visit_ts_type_query(&mut self, it: &TSTypeQuery<'a>) {
        let meaning = it
            .expr_name
            .as_ts_type_name()
            .map(|name| self.printer.sources.meaning(self.scope, &name_parts(name), Space::Value));
        match meaning.and_then(|meaning| self.type_of(&meaning)) {
            Some(text) => self.edits.push((it.span, text)),
            // It is often indexed or constrained, which `unknown` could not be.
            None => self.give_up(it.span, "any"),
        }
    }

    fn visit_ts_this_type(&mut self, it: &TSThisType) {
        self.edits.push((it.span, "unknown".to_owned()));
    }

    fn visit_ts_function_type(&mut self, it: &TSFunctionType<'a>) {
        self.within(it.type_parameters.as_deref(), |copier| walk::walk_ts_function_type(copier, it));
    }

    fn visit_ts_method_signature(&mut self, it: &TSMethodSignature<'a>) {
        self.within(it.type_parameters.as_deref(), |copier| walk::walk_ts_method_signature(copier, it));
    }

    fn visit_ts_mapped_type(&mut self, it: &TSMappedType<'a>) {
        self.within(None, |copier| {
            copier.own.push(it.key.name.as_str());
            walk::walk_ts_mapped_type(copier, it);
        });
    }

    fn visit_ts_conditional_type(&mut self, it: &TSConditionalType<'a>) {
        self.within(None, |copier| walk::walk_ts_conditional_type(copier, it));
    }

    fn visit_ts_infer_type(&mut self, it: &TSInferType<'a>) {
        self.own.push(it.type_parameter.name.name.as_str());
        walk::walk_ts_infer_type(self, it);
    }
}

fn imported(from: &str, path: &[&str]) -> String {
    path.iter().fold(format!("import({})", quote(from)), |text, name| format!("{text}.{name}"))
}

fn type_of_value(value: &Value, is_exact: bool) -> String {
    let list = |items: Vec<String>, separator| items.join(separator);
    match value {
        Value::Object(map) => format!(
            "{{ {} }}",
            list(
                map.iter()
                    .map(|(key, item)| format!("{}: {}", quote(key), type_of_value(item, is_exact)))
                    .collect(),
                "; "
            )
        ),
        Value::Array(items) if is_exact => {
            format!("readonly [{}]", list(items.iter().map(|item| type_of_value(item, true)).collect(), ", "))
        }
        Value::Array(items) if items.is_empty() => "unknown[]".to_owned(),
        Value::Array(items) => {
            format!("({})[]", list(items.iter().map(|item| type_of_value(item, false)).collect(), " | "))
        }
        Value::Bool(_) if !is_exact => "boolean".to_owned(),
        Value::Number(_) if !is_exact => "number".to_owned(),
        Value::String(_) if !is_exact => "string".to_owned(),
        exact => exact.to_string(),
    }
}
