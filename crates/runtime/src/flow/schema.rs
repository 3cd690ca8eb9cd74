//! The schema that a step names. It is sent to the model, so a flow must not be able to name any file that it likes.

use bailiwick_host::workspace::Workspace;
use bailiwick_manifest::{DeliverableSpec, Reference};
use bailiwick_policy::{Anchors, Document, FsBlock, Grant, Layer, Policy};
use bailiwick_resolve::deployed::is_data;
use bailiwick_resolve::{Ceiling, Kind, Snapshot};
use camino::Utf8Path;
use serde_json::Value;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A JSON or YAML file of the workspace's source, or else the `contentSchema` of a deliverable spec.
pub(super) fn named(workspace: &Workspace, ladder: &Snapshot, name: &str) -> Result<Value> {
    let from_root =
        ["workspace/", "../../"].iter().find_map(|start| name.strip_prefix(start)).unwrap_or(name);
    let top = workspace.source().canonicalize_utf8()?;
    let mut places = [top.join(from_root), top.join("flows").join(name)].into_iter();
    let Some(file) = places.find_map(|path| path.canonicalize_utf8().ok().filter(|file| file.is_file()))
    else {
        return of_spec(ladder, name);
    };
    let inner = file.strip_prefix(&top).ok().filter(|inner| !is_data(inner.as_str()));
    if !is_under_ceilings(workspace, ladder, inner.ok_or("it is not among the workspace's own files")?)? {
        return Err("a ceiling keeps it from being read".into());
    }
    // The fault of a value that is no schema would quote it.
    let value =
        bailiwick_manifest::read_value(file.as_str(), &std::fs::read_to_string(&file)?).into_result()?;
    Ok(Some(value).filter(Value::is_object).ok_or("it does not hold a JSON Schema")?)
}

fn of_spec(ladder: &Snapshot, name: &str) -> Result<Value> {
    let Reference { name, pin } = name.parse().map_err(|_| "there is no such file")?;
    let spec = ladder.lookup_pinned(Kind::DeliverableSpec, &name, &pin)?;
    let spec = spec.ok_or("there is no such file or deliverable spec")?.get::<DeliverableSpec>()?;
    Ok(spec.content_schema.clone().ok_or("that deliverable spec has no `contentSchema`")?)
}

/// `path` starts at the workspace's top.
fn is_under_ceilings(workspace: &Workspace, ladder: &Snapshot, path: &Utf8Path) -> Result<bool> {
    let home = workspace.surroundings().home.as_deref();
    let anchors = |root: &Utf8Path| {
        let real = root.canonicalize_utf8().unwrap_or_else(|_| root.to_owned());
        Anchors::new(real).with_optional_home(home)
    };
    let fs = Some(FsBlock { read: Some(Grant::Everything), ..FsBlock::default() });
    let mut policy =
        Policy::new(Layer::new("", Document { fs, ..Document::default() }), &anchors(workspace.home()))?;
    for Ceiling { layer, root, .. } in ladder.inheritance()?.ceilings(&[]) {
        policy = policy.narrow_at(layer, &anchors(root.as_deref().unwrap_or(workspace.home())))?;
    }
    Ok(policy.read(path).is_allowed())
}
