//! Turns TypeScript tool files into declarations, JSON Schemas and runnable code.
//!
//! The files are parsed with oxc. Neither they nor a TypeScript compiler are run, so a tool's types are what its
//! annotations say.
//!
//! ```
//! use bailiwick_toolset::{ToolFile, Toolset};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let root = camino::Utf8Path::from_path(scratch.path()).ok_or("not UTF-8")?;
//! let file = root.join("math.ts");
//! std::fs::write(&file, "/** Adds. */ export const add = (a: number, b = 1): number => a + b")?;
//!
//! let toolset = Toolset::read(root, &[ToolFile::new(file, "math")], &|_| true)?;
//! let add = &toolset.tools()[0];
//! assert_eq!((add.name.as_str(), add.description.as_str()), ("math.add", "Adds."));
//! assert_eq!(add.input_schema["required"], serde_json::json!(["a"]));
//! assert!(toolset.declarations().contains("function add(a: number, b?: number): Promise<number>"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod code;
mod declare;
mod diagnostic;
mod names;
mod program;
mod reader;
mod schema;
mod syntax;
mod toolset;

pub use code::Code;
pub use diagnostic::{Diagnostic, Severity};
pub use program::{Dialect, Translate};
pub use toolset::{Globals, Implementation, MayImport, Tool, ToolFile, Toolset};
