//! The declaration file: the tools as scripts see them.

mod altered;
mod copier;
mod printer;

use std::collections::BTreeMap;

use indexmap::IndexMap;

use self::altered::Altered;
pub(crate) use self::printer::Printer;
use crate::Tool;
use crate::names::{is_identifier, is_standard, quote};
use crate::syntax::Doc;

const INDENT: &str = "    ";

const HEADER: &str =
    "// Generated from the tool files by `bailiwick prepare`. Do not edit.\nexport {}\n\ndeclare global {\n";

/// The type in `inferred.d.ts` that gives a function's result, as a caller gets it.
const RESULT: &str = "$Result";

/// And the one that does so for a result that is written out.
const SENT: &str = "$Item";

const AXON: &str = "        /** Aborted when the running call is cancelled or runs out of time. */
        readonly signal: AbortSignal
        /** Calls one of the host's own methods. */
        ask(method: string, input?: unknown): Promise<unknown>
";

struct Declared<'t> {
    comment: &'t str,
    /// All that follows its name.
    signature: String,
}

/// A dotted name: a tool, a group of them, or both.
#[derive(Default)]
struct Node<'t> {
    tool: Option<Declared<'t>>,
    children: IndexMap<&'t str, Node<'t>>,
}

pub(crate) fn file(
    tools: &[Tool],
    globals: &BTreeMap<String, String>,
    types: &BTreeMap<String, String>,
) -> String {
    let (mut root, altered) = (Node::default(), Altered::among(types));
    for tool in tools {
        let Tool { head, result, comment, .. } = tool;
        let signature = match !result.starts_with(RESULT) && altered.touches(result) {
            true => format!("{head}: Promise<{SENT}<{result}>>"),
            false => format!("{head}: Promise<{result}>"),
        };
        tool.name.split('.').fold(&mut root, |node, key| node.children.entry(key).or_default()).tool =
            Some(Declared { comment, signature });
    }
    // Indenting within a template literal would change it.
    let indented = |text: &String| {
        if text.contains('`') {
            format!("{INDENT}{text}\n")
        } else {
            text.lines().flat_map(|line| [INDENT, line, "\n"]).collect()
        }
    };
    let mut parts: Vec<String> = types.values().map(indented).collect();
    for (global, name) in globals.iter().filter(|(global, _)| !is_standard(global)) {
        let node = name.split('.').try_fold(&root, |node, key| node.children.get(key));
        parts.extend(node.map(|node| node.declaration(global, INDENT)));
    }
    let tools = root.object(&INDENT.repeat(2));
    // An interface, so that a runtime's own declarations can add to it.
    parts.push(format!(
        "{INDENT}interface AxonApi {{\n{INDENT}{INDENT}readonly tools: {tools}\n{AXON}{INDENT}}}\n"
    ));
    parts.push(format!("{INDENT}const axon: AxonApi\n"));
    let body = parts.join("\n");
    let helpers = if body.contains(RESULT) || body.contains(SENT) {
        concat!("\n", include_str!("inferred.d.ts"))
    } else {
        ""
    };
    format!("{HEADER}{body}}}\n{helpers}")
}

impl Node<'_> {
    fn only_tool(&self) -> Option<&Declared<'_>> {
        self.tool.as_ref().filter(|_| self.children.is_empty())
    }

    /// A function or a namespace, where the names allow that: a namespace can hold no `delete`.
    fn declaration(&self, name: &str, indent: &str) -> String {
        if let Some(tool) = self.only_tool() {
            return format!(
                "{}{indent}function {name}{}\n",
                Doc(tool.comment).indented(indent),
                tool.signature
            );
        }
        if self.tool.is_some() || !self.children.keys().all(|key| is_identifier(key)) {
            return format!("{indent}const {name}: {}\n", self.object(indent));
        }
        let inner = format!("{indent}{INDENT}");
        let members: String = self.children.iter().map(|(key, node)| node.declaration(key, &inner)).collect();
        format!("{indent}namespace {name} {{\n{members}{indent}}}\n")
    }

    fn object(&self, indent: &str) -> String {
        let inner = format!("{indent}{INDENT}");
        let method = |key: &str, tool: &Declared<'_>| {
            format!("{}{inner}{key}{};\n", Doc(tool.comment).indented(&inner), tool.signature)
        };
        let members = self.children.iter().map(|(key, node)| {
            // Unquoted, `new` would declare a constructor.
            let key = if oxc_syntax::identifier::is_identifier_name(key) && *key != "new" {
                (*key).to_owned()
            } else {
                quote(key)
            };
            node.only_tool().map_or_else(
                || format!("{inner}{key}: {};\n", node.object(&inner)),
                |tool| method(&key, tool),
            )
        });
        format!(
            "{{\n{}{indent}}}",
            self.tool.as_ref().map(|tool| method("", tool)).into_iter().chain(members).collect::<String>()
        )
    }
}
