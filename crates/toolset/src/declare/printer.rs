//! Copies signatures and types out of their files, as they are written.

use std::collections::{BTreeMap, HashMap, VecDeque};

use camino::{Utf8Path, Utf8PathBuf};
use oxc_ast::ast::{ClassElement, Function, TSInterfaceDeclaration, TSType, TSTypeParameterDeclaration};
use oxc_ast_visit::Visit;
use oxc_span::{GetSpan, Span};
use serde_json::Value;

use super::RESULT;
use super::copier::Copier;
use crate::code::packages;
use crate::names::{self, quote};
use crate::syntax::{
    Binding, Manner, Meaning, Module, Parameter, Scope, Signature, Sources, Space, Target, Type,
    enum_members, name_parts,
};

/// Writes signatures, and gathers every type that they reach.
pub(crate) struct Printer<'s, 'a> {
    pub(super) sources: &'s Sources<'a>,
    /// The folder of the declaration file.
    folder: Utf8PathBuf,
    /// The global name of each type, by the address of its declaration.
    names: HashMap<*const Binding<'a>, String>,
    unwritten: VecDeque<(&'a Module<'a>, &'a Binding<'a>, String)>,
    declarations: BTreeMap<String, String>,
}

impl<'s, 'a> Printer<'s, 'a> {
    pub(crate) fn new(sources: &'s Sources<'a>, folder: Utf8PathBuf) -> Self {
        Self {
            sources,
            folder,
            names: HashMap::new(),
            unwritten: VecDeque::new(),
            declarations: BTreeMap::new(),
        }
    }

    /// What follows the function's name, such as `<T>(a: T)`, and what its promise holds. `export` is the way to it from `module`.
    pub(crate) fn signature(
        &mut self,
        signature: &Signature<'a>,
        module: &Module<'a>,
        export: &[String],
    ) -> (String, String) {
        let own = names_in(signature.generics);
        let generics = self.generics(&signature.scope, signature.generics);
        let last_required = signature.parameters.iter().rposition(|parameter| !parameter.is_optional);
        let parameters = signature.parameters.iter().enumerate();
        let parameters: Vec<_> = parameters
            .map(|(index, parameter)| self.parameter(parameter, Some(index) < last_required, &own))
            .collect();
        let result = match signature.result.clone() {
            Some(written) => self.result(written, &own),
            None => self.inferred(module, export).unwrap_or_else(|| "unknown".to_owned()),
        };
        (format!("{generics}({})", parameters.join(", ")), result)
    }

    /// A result that the reader's compiler works out. Importing JavaScript or JSX would need options that it may lack.
    fn inferred(&self, module: &Module<'a>, export: &[String]) -> Option<String> {
        let keys: String = export.iter().map(|key| format!("[{}]", quote(key))).collect();
        let is_plain = matches!(module.path.extension(), Some("ts" | "mts" | "cts"));
        is_plain.then(|| Some(format!("{RESULT}<typeof import({}){keys}>", quote(&self.source(module)?))))?
    }

    /// How the declaration file can import one of the user's files. TypeScript wants the name that its output would have.
    pub(super) fn source(&self, module: &Module<'_>) -> Option<String> {
        let extension = module.path.extension()?.replace("tsx", "js").replace("ts", "js");
        Some(self.relative(&module.path.with_extension(extension)))
    }

    fn parameter(&mut self, parameter: &Parameter<'a>, precedes_required: bool, own: &[&'a str]) -> String {
        let Parameter { name, annotation, default, is_optional, is_rest, .. } = parameter;
        let written = match (annotation, default) {
            (Some(annotation), _) => self.print(annotation, own),
            (None, Some(Value::String(_))) => "string".to_owned(),
            (None, Some(Value::Number(_))) => "number".to_owned(),
            (None, Some(Value::Bool(_))) => "boolean".to_owned(),
            (None, _) => if *is_rest { "unknown[]" } else { "unknown" }.to_owned(),
        };
        match is_optional {
            _ if *is_rest => format!("...{name}: {written}"),
            true if precedes_required => format!("{name}: ({written}) | undefined"),
            true => format!("{name}?: {written}"),
            false => format!("{name}: {written}"),
        }
    }

    /// What the caller's promise holds. A stream's items come as an array.
    fn result(&mut self, written: Type<'a>, own: &[&'a str]) -> String {
        let Type { node, scope } = &written;
        match node {
            TSType::TSTypePredicate(predicate) => {
                return if predicate.asserts { "void" } else { "boolean" }.to_owned();
            }
            TSType::TSTypeReference(reference) => {
                let (name, arguments) = (
                    name_parts(&reference.type_name),
                    scope.arguments_in(reference.type_arguments.as_deref()),
                );
                let is_global = matches!(self.sources.meaning(scope, &name, Space::Type), Meaning::Global);
                match (name.as_slice(), arguments.into_iter().next().filter(|_| is_global)) {
                    (["Promise" | "PromiseLike"], Some(inner)) => return self.result(inner, own),
                    (
                        [
                            "AsyncGenerator"
                            | "AsyncIterable"
                            | "AsyncIterableIterator"
                            | "Generator"
                            | "ReadableStream",
                        ],
                        Some(item),
                    ) => {
                        return format!("Array<{}>", self.print(&item, own));
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        self.print(&written, own)
    }

    /// The declaration of each type that the signatures reach, by name.
    pub(crate) fn finish(mut self) -> BTreeMap<String, String> {
        while let Some((module, binding, name)) = self.unwritten.pop_front() {
            let declaration = self.declaration(&Scope::of(module), binding, &name);
            self.declarations.insert(name, declaration);
        }
        self.declarations
    }

    fn declaration(&mut self, scope: &Scope<'a>, binding: &'a Binding<'a>, name: &str) -> String {
        let (at, text) = match binding {
            Binding::Alias { at, alias } => {
                let span = Span::new(alias.id.span.end, alias.type_annotation.span().end);
                (
                    at,
                    format!(
                        "type {name}{}",
                        self.copy(scope, span, &[], |copier| copier
                            .within(alias.type_parameters.as_deref(), |copier| copier
                                .visit_ts_type_alias_declaration(alias)))
                    ),
                )
            }
            Binding::Interface { at, parts } => {
                let copy = |part: &&'a TSInterfaceDeclaration<'a>| self.interface(scope, part, name);
                (at, parts.iter().map(copy).collect::<Vec<_>>().join("\n"))
            }
            // Only data crosses to a caller, so an enum is its values and a class its fields.
            Binding::Enum { at, declaration } => {
                (at, format!("type {name} = {}", union_of(enum_members(declaration, &[]))))
            }
            Binding::Class { at, class } => {
                let own = names_in(class.type_parameters.as_deref());
                let mut text = format!(
                    "interface {name}{} {{\n",
                    self.generics(scope, class.type_parameters.as_deref())
                );
                for (key, field) in scope.fields(class) {
                    let written = field
                        .annotation
                        .map_or_else(|| "unknown".to_owned(), |node| self.print(&scope.at(node), &own));
                    let mark = if field.is_optional { "?" } else { "" };
                    text += &format!(
                        "{}    {}{mark}: {written}\n",
                        field.doc.indented("    "),
                        quote(&key.unwrap_or_default())
                    );
                }
                if let Some(method) = class.body.body.iter().find_map(to_json) {
                    let written = method.return_type.as_ref().map(|node| scope.at(&node.type_annotation));
                    let written =
                        written.map_or_else(|| "unknown".to_owned(), |node| self.print(&node, &own));
                    text += &format!("    toJSON(): {written}\n");
                }
                (at, text + "}")
            }
            _ => return format!("type {name} = unknown"),
        };
        scope.module.doc(*at).indented("") + &text
    }

    fn interface(&mut self, scope: &Scope<'a>, part: &'a TSInterfaceDeclaration<'a>, name: &str) -> String {
        let generics = self.generics(scope, part.type_parameters.as_deref());
        let own = names_in(part.type_parameters.as_deref());
        let mut bases = Vec::new();
        for base in &part.extends {
            let text = self.copy(scope, base.span, &own, |copier| {
                copier.rename(
                    base.span,
                    base.type_name.span(),
                    &name_parts(&base.type_name),
                    base.type_arguments.as_deref(),
                );
            });
            // An interface can extend only a name.
            bases
                .extend((text != "unknown").then(|| {
                    if text.starts_with("import(") { format!("Omit<{text}, never>") } else { text }
                }));
        }
        let extends = if bases.is_empty() { String::new() } else { format!(" extends {}", bases.join(", ")) };
        let body =
            self.copy(scope, part.body.span, &own, |copier| copier.visit_ts_interface_body(&part.body));
        format!("interface {name}{generics}{extends} {body}")
    }

    fn generics(&mut self, scope: &Scope<'a>, list: Option<&'a TSTypeParameterDeclaration<'a>>) -> String {
        let copy = |own: &'a TSTypeParameterDeclaration<'a>| {
            self.copy(scope, own.span, &[], |copier| {
                copier.within(list, |copier| copier.visit_ts_type_parameter_declaration(own))
            })
        };
        list.map(copy).unwrap_or_default()
    }

    /// `own` are the type parameters that are declared where the copy goes.
    pub(super) fn print(&mut self, written: &Type<'a>, own: &[&'a str]) -> String {
        self.copy(&written.scope, written.node.span(), own, |copier| copier.visit_ts_type(written.node))
    }

    fn copy(
        &mut self,
        scope: &Scope<'a>,
        span: Span,
        own: &[&'a str],
        visit: impl FnOnce(&mut Copier<'_, 's, 'a>),
    ) -> String {
        let mut copier = Copier { printer: self, scope, own: own.to_vec(), edits: Vec::new() };
        visit(&mut copier);
        crate::syntax::edit(scope.text, span, copier.edits)
    }

    pub(super) fn global_name(
        &mut self,
        module: &'a Module<'a>,
        binding: &'a Binding<'a>,
        wanted: &str,
    ) -> String {
        if let Some(name) = self.names.get(&std::ptr::from_ref(binding)) {
            return name.clone();
        }
        let is_free = |name: &str| {
            names::is_identifier(name) && !names::is_builtin(name) && !self.declarations.contains_key(name)
        };
        let name = names::first_free(binding.type_name().unwrap_or(wanted), is_free);
        self.names.insert(binding, name.clone());
        self.declarations.insert(name.clone(), String::new());
        self.unwritten.push_back((module, binding, name.clone()));
        name
    }

    /// How the declaration file can import what `importer` imports as `from`.
    pub(super) fn specifier(&self, importer: &Module<'_>, from: &str) -> Option<String> {
        let project = self.folder.parent()?;
        match self.sources.resolve(importer, from, Manner::Import) {
            Target::Builtin => Some(from.to_owned()),
            Target::Json(_) => None,
            // A package of types alone has nothing to run, so the resolver misses it.
            _ if from.starts_with(['.', '/']) => None,
            _ => {
                let package = packages::name_in(from);
                let holds = |folder: &&Utf8Path| {
                    ["node_modules", "node_modules/@types"]
                        .iter()
                        .any(|modules| folder.join(modules).join(&package).exists())
                };
                let holder = importer.path.ancestors().find(holds)?;
                Some(if project.starts_with(holder) {
                    from.to_owned()
                } else {
                    self.relative(&holder.join("node_modules").join(from))
                })
            }
        }
    }

    fn relative(&self, file: &Utf8Path) -> String {
        let climb = self
            .folder
            .ancestors()
            .enumerate()
            .find_map(|(levels, above)| Some((levels, file.strip_prefix(above).ok()?)));
        climb.map_or_else(
            || file.to_string(),
            |(levels, rest)| format!("./{}{rest}", "../".repeat(levels)).replacen("./../", "../", 1),
        )
    }
}

pub(super) fn names_in<'a>(list: Option<&TSTypeParameterDeclaration<'a>>) -> Vec<&'a str> {
    list.iter().flat_map(|list| &list.params).map(|own| own.name.name.as_str()).collect()
}

pub(super) fn union_of(values: Option<Vec<Value>>) -> String {
    let Some(values) = values else { return "string | number".to_owned() };
    values
        .iter()
        .map(Value::to_string)
        .reduce(|all, next| format!("{all} | {next}"))
        .unwrap_or_else(|| "never".to_owned())
}

/// The method whose result is sent in place of an instance.
fn to_json<'e, 'a>(element: &'e ClassElement<'a>) -> Option<&'e Function<'a>> {
    let ClassElement::MethodDefinition(method) = element else { return None };
    (!method.r#static && method.key.is_specific_static_name("toJSON")).then_some(&method.value)
}
