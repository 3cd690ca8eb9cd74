//! From the exports of files to named tools and their globals.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;

use crate::code::Compiler;
use crate::declare::Printer;
use crate::syntax::{Module, Signature, Sources, Value};
use crate::{Globals, Implementation, MayImport, Tool, ToolFile, Toolset, names, schema};

pub(crate) struct Reader<'s, 'a> {
    sources: &'s Sources<'a>,
    printer: Printer<'s, 'a>,
    compiler: Compiler<'s, 'a>,
    /// Each with its file.
    tools: BTreeMap<String, (Tool, &'a Module<'a>)>,
    claims: BTreeMap<String, Vec<Claim<'a>>>,
}

/// A wish for a global.
struct Claim<'a> {
    target: String,
    module: &'a Module<'a>,
    /// An export's own name goes before a file's.
    is_export: bool,
}

impl<'s, 'a> Reader<'s, 'a> {
    /// `folder` is that of the declaration file.
    pub(crate) fn new(sources: &'s Sources<'a>, folder: Utf8PathBuf, may_import: MayImport<'s>) -> Self {
        let (printer, compiler) = (Printer::new(sources, folder), Compiler::new(sources, may_import));
        Self { sources, printer, compiler, tools: BTreeMap::new(), claims: BTreeMap::new() }
    }

    pub(crate) fn add_file(&mut self, file: &ToolFile) {
        let Some(module) = self.sources.entry(&file.path) else { return };
        let (stem, before) = (file.name.rsplit('.').next().unwrap_or_default(), self.tools.len());
        self.compiler.add(module);
        for (key, value) in self.sources.exports(module) {
            let export = key.clone().unwrap_or_else(|| "default".to_owned());
            let is_whole_file =
                export == "default" || (matches!(value, Value::Object(_)) && names::are_alike(&export, stem));
            let (name, known) = (
                if is_whole_file { file.name.clone() } else { format!("{}.{export}", file.name) },
                self.tools.len(),
            );
            self.add_value(module, name.clone(), key.into_iter().collect(), value);
            if self.tools.len() > known && file.globals == Globals::Exports && export != "default" {
                self.claims.entry(export).or_default().push(Claim { target: name, module, is_export: true });
            }
        }
        if self.tools.len() == before {
            let message = match module.is_commonjs() {
                true => {
                    "this file gives no tools; `export` a function, or assign an object of them to `module.exports`"
                }
                false => "this file gives no tools; `export` a function, or an object of them",
            };
            self.sources.warn(module, 0, "no-tools", message.to_owned());
        } else if file.globals != Globals::None && names::is_identifier(&file.name) {
            self.claims.entry(file.name.clone()).or_default().push(Claim {
                target: file.name.clone(),
                module,
                is_export: false,
            });
        }
    }

    fn add_value(&mut self, module: &'a Module<'a>, name: String, export: Vec<String>, value: Value<'a>) {
        match value {
            Value::Data => {}
            Value::Unknown(place, at) => {
                let message = format!(
                    "only running `{name}` would tell what it is, so it is no tool; to make it one, give it a function type, or wrap it in a function"
                );
                self.sources.warn(place, at, "unknown-export", message);
            }
            Value::Object(properties) => {
                for (key, value) in properties {
                    self.add_value(
                        module,
                        format!("{name}.{key}"),
                        [export.as_slice(), &[key]].concat(),
                        value,
                    );
                }
            }
            Value::Function(signature) => match self.tools.get(&name) {
                // One object, exported both by name and as the default.
                Some((_, first)) if std::ptr::eq(*first, module) && self.has_default(&name, &export) => {}
                Some((_, first)) => {
                    let message =
                        format!("{} already has a tool named `{name}`; rename one of them", first.path);
                    self.sources.report(signature.scope.module.error(
                        signature.at,
                        "duplicate-tool",
                        message,
                    ));
                }
                None => {
                    let tool = self.tool(module, name.clone(), export, &signature);
                    self.tools.insert(name, (tool, module));
                }
            },
        }
    }

    fn has_default(&self, name: &str, export: &[String]) -> bool {
        let first = self.tools.get(name).and_then(|(tool, _)| tool.implementation.as_ref()?.export.first());
        first.into_iter().chain(export.first()).any(|export| export == "default")
    }

    fn tool(
        &mut self,
        module: &'a Module<'a>,
        name: String,
        export: Vec<String>,
        signature: &Signature<'a>,
    ) -> Tool {
        if signature.result.is_none() {
            let message = format!("`{name}` does not say what it returns; annotate its result");
            self.sources.warn(signature.scope.module, signature.at, "unannotated", message);
        }
        let returns = Some(signature.doc.returns().text)
            .filter(|text| !text.is_empty())
            .map(|text| format!("Returns: {text}"));
        let (head, result) = self.printer.signature(signature, module, &export);
        let implementation = Implementation {
            module: self.compiler.add(module),
            export,
            parameters: signature.parameters.iter().map(|parameter| parameter.name.clone()).collect(),
            variadic: signature.parameters.last().is_some_and(|parameter| parameter.is_rest),
        };
        Tool {
            name,
            description: format!("{}\n\n{}", signature.doc.prose(), returns.unwrap_or_default())
                .trim()
                .to_owned(),
            input_schema: schema::input(self.sources, signature),
            implementation: Some(implementation),
            comment: signature.doc.0.to_owned(),
            head,
            result,
        }
    }

    pub(crate) fn finish(self) -> Toolset {
        let mut globals = BTreeMap::new();
        for (global, mut claims) in self.claims {
            let has_export = claims.iter().any(|claim| claim.is_export);
            claims.retain(|claim| claim.is_export == has_export);
            claims.dedup_by(|one, other| one.target == other.target);
            let obstacle = match claims.as_slice() {
                _ if !names::is_free_global(&global) => "is built in, so scripts reach this".to_owned(),
                [only] => {
                    globals.insert(global.clone(), only.target.clone());
                    if !names::is_standard(&global) {
                        continue;
                    }
                    "works, but TypeScript takes it for a browser's, so it is declared only".to_owned()
                }
                all => {
                    let rivals: Vec<_> = all.iter().map(|claim| format!("`{}`", claim.target)).collect();
                    format!("is wanted by {}, so scripts reach this", rivals.join(" and "))
                }
            };
            for Claim { target, module, .. } in claims {
                let message = format!("the global `{global}` {obstacle} as `axon.tools.{target}`");
                self.sources.warn(module, 0, "global-taken", message);
            }
        }
        let tools = self.tools.into_values().map(|(tool, _)| tool).collect();
        Toolset {
            tools,
            globals,
            types: self.printer.finish(),
            code: self.compiler.finish(),
            ..Toolset::default()
        }
    }
}
