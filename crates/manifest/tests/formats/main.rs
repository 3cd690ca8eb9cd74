//! Each format, read as its authors write it.
#![expect(clippy::unwrap_used, clippy::indexing_slicing, reason = "a helper's panic is a test's failure")]

mod binding;
mod faults;
mod lines;
mod markdown;
mod robustness;
mod schemas;
mod yaml;

use std::sync::Arc;

use bailiwick_manifest::{Faults, Manifest, Merged, Report, Spec};
use serde_json::Value;

/// A manifest whose `spec` starts on line 5.
fn manifest(spec: &str) -> String {
    let indented: String = spec.lines().map(|line| format!("  {line}\n")).collect();
    format!(
        "apiVersion: bailiwick/v1\nkind: WorkspaceManifest\nmetadata: {{ slug: job, version: 1.0.0 }}\nspec:\n{indented}"
    )
}

/// Merges specs, the farthest base first.
fn merged(specs: &[&str]) -> Result<Merged, Faults> {
    let mut layers = Vec::new();
    for (index, spec) in specs.iter().enumerate().rev() {
        let text = manifest(spec) + if index > 0 { "extends: base\n" } else { "" };
        layers.push(Arc::new(Manifest::read(&format!("{index}.yaml"), &text).into_result()?));
    }
    Merged::new(layers.remove(0), layers)
}

fn bind(specs: &[&str], inputs: Value) -> Result<Spec, Faults> {
    merged(specs)?.bind(&serde_json::from_value(inputs).unwrap())
}

fn codes<T>(report: &Report<T>) -> Vec<&'static str> {
    report.diagnostics.iter().map(|diagnostic| diagnostic.code).collect()
}

fn first_code<T: std::fmt::Debug>(result: Result<T, Faults>) -> &'static str {
    result.unwrap_err().0[0].code
}

const FULL_MANIFEST: &str = include_str!("full.yaml");
