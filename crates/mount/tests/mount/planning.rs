//! Pinning and compiling.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bailiwick_manifest::Slot;
use bailiwick_mount::{ApplyOptions, BoxError, MountPlan, Outcome, Pinned, Source, SourceFile};
use bailiwick_resolve::Bound;
use serde_json::{Value, json};

use crate::world::{World, fails};

#[test]
fn seeds_are_escaped_for_their_file_and_inputs_are_not_rendered_again() {
    let seed =
        |name| format!("{{slot: deliverables, path: {name}, template: t, vars: {{x: '${{input.x}}'}}}}");
    let seeds = ["a.html", "a.json", "a.md"].map(seed).join(", ");
    let world = World::with(&format!(
        "inputs: {{x: {{type: string}}}}\nmounts: {{deliverables: true}}\nseedFiles: [{seeds}]"
    ));
    world.write("project/templates/t.hbs", "\"{{x}}\"");
    let value = "<b>\"{{y}}\"\n";
    let plan = world.mounter.plan(&world.try_bind(&json!({ "x": value })).unwrap(), &[]).unwrap();
    world.mounter.apply(&plan, world.root.join("image"), &ApplyOptions::default()).unwrap();
    assert_eq!(world.read("image/deliverables/a.html"), "\"&lt;b&gt;&quot;{{y}}&quot;\n\"");
    assert_eq!(serde_json::from_str::<String>(&world.read("image/deliverables/a.json")).unwrap(), value);
    assert_eq!(world.read("image/deliverables/a.md"), format!("\"{value}\""));
}

#[test]
fn a_bad_template_names_its_fault() {
    let deep = |depth| "{{#if x}}".repeat(depth) + &"{{/if}}".repeat(depth);
    let calls = format!("{{{{json {}x{}}}}}", "(not ".repeat(100), ")".repeat(100));
    let huge = "{{#each @root.x}}".repeat(7) + &"long ".repeat(20_000) + &"{{/each}}".repeat(7);
    let cases = [
        ("a\n{{missing}}", "line 2, column 1: it uses `missing`"),
        ("{{#if x}}", "line 1"),
        ("{{#*inline \"a\"}}{{> b}}{{/inline}}{{#*inline \"b\"}}{{> a}}{{/inline}}{{> a}}", "partials"),
        (&deep(100), "nest"),
        (&deep(5_000), "limit"),
        (&calls, "nest"),
        (&huge, "16 MiB"),
    ];
    let world = World::with(
        "mounts: {deliverables: true}\nseedFiles: [{slot: deliverables, path: a, template: t, vars: {x: [1, 2, 3]}}]",
    );
    world.write("project/templates/t.hbs", "");
    let mut bound = world.bound();
    for (template, fault) in cases {
        bound.seeds[0].value.template = template.to_owned();
        fails(world.mounter.plan(&bound, &[]), &["deliverables/a", fault]);
    }
}

#[test]
fn two_entries_on_one_path_are_refused() {
    for seed in [
        "inputs, path: inputs.json",
        "inputs, path: inputs.json/x",
        "references, path: kb/docs/a.md",
        "references, path: kb",
    ] {
        let world = World::with(&format!(
            "mounts: {{inputs: true, references: {{kbSpaces: [docs]}}}}\nseedFiles: [{{slot: {seed}, content: x}}]"
        ));
        world.write("project/knowledge/docs/a.md", "a");
        fails(world.try_plan(), &["two entries"]);
    }
    let world = World::with("mounts: {uploads: true}");
    world.sh("mkdir a b; touch a/same b/same");
    fails(
        world.mounter.plan(&world.bound(), &[world.root.join("a/same"), world.root.join("b/same")]),
        &["uploads/same"],
    );
}

#[test]
fn an_upload_needs_its_slot_and_must_be_a_file_or_folder() {
    let world = World::with("mounts: {inputs: true}");
    world.sh("touch file; mkfifo pipe");
    fails(world.mounter.plan(&world.bound(), &[world.root.join("file")]), &["uploads: true"]);
    world.manifest("mounts: {uploads: true}");
    fails(world.mounter.plan(&world.bound(), &[world.root.join("pipe")]), &["uploads/pipe", "FIFO"]);
    fails(world.mounter.plan(&world.bound(), &[world.root.join("absent")]), &["absent", "No such file"]);
}

#[test]
fn a_link_out_of_a_source_is_reported_and_not_copied() {
    let world = World::with("mounts: {references: {kbSpaces: [docs]}}");
    world.write("project/knowledge/docs/sub/a.md", "a");
    world.sh("echo secret > outside; cd project/knowledge/docs; mkfifo pipe; mkdir .git
        ln -s sub/a.md inner; ln -s nothing dangling; ln -s .. sub/top; ln -s loop loop
        ln -s $ROOT/outside absolute; ln -s ../../../outside relative; ln -s sub/top/.. roundabout");
    let plan = world.plan();
    let left: Vec<_> =
        plan.left_out().iter().map(|left| left.path.trim_start_matches("references/kb/docs/")).collect();
    assert_eq!(left, [".git", "absolute", "loop", "pipe", "relative", "roundabout"]);
    world.apply();
    let names: Vec<_> = world.content("image/references/kb/docs").into_keys().collect();
    assert_eq!(names, ["dangling", "inner", "sub", "sub/a.md", "sub/top"]);
}

#[test]
fn agents_md_keeps_every_tiers_prose_whatever_the_template() {
    let world =
        World::with("mounts: {deliverables: true}\nagent: {slug: scribe, role: editor, stage: review}");
    world.write("org/AGENTS.md", "Org rule {{not a tag}}.");
    world.write("project/AGENTS.md", "Project rule.");
    world.write("project/agents/scribe/agent.md", "---\ntools: [write]\n---\nBe brief.");
    world.apply();
    let text = world.read("image/AGENTS.md");
    let places =
        ["editor", "Org rule {{not a tag}}.", "Project rule.", "Be brief.", "| `deliverables/` | read-write"];
    assert!(places.map(|part| text.find(part).unwrap()).is_sorted(), "{text}");

    world.write("project/templates/agents-md.hbs", "Only {{role}}.");
    world.apply();
    assert_eq!(world.read("image/AGENTS.md"), "Org rule {{not a tag}}.\n\nProject rule.\n\nOnly editor.");
}

#[test]
fn a_stored_plan_applies_later_unless_it_or_its_sources_changed() {
    let world = World::full();
    let stored = serde_json::to_value(world.plan()).unwrap();
    let apply = |plan: &Value, into| {
        let plan: MountPlan = serde_json::from_value(plan.clone()).unwrap();
        world.mounter.apply(&plan, world.root.join(into), &ApplyOptions::default())
    };
    world.sh("rm -r cache");
    apply(&stored, "image").unwrap();
    assert_eq!(world.apply().outcome, Outcome::Unchanged);

    let mut altered = stored.clone();
    altered["writable"] = json!(["references"]);
    fails(apply(&altered, "other"), &["does not match its key"]);
    altered["entries"][0]["path"] = json!("../escape");
    assert!(serde_json::from_value::<MountPlan>(altered).unwrap_err().to_string().contains(".."));
    world.write("project/knowledge/docs/guide.md", "newer");
    fails(apply(&stored, "other"), &["knowledge/docs changed"]);
    assert!(!world.has("other"));
}

#[test]
fn pins_of_another_composition_are_refused() {
    fails(MountPlan::compile(&World::full().bound(), &Pinned::default()), &["repos/app"]);
}

/// Serves each id as its own content, and counts how often.
struct Echo(Vec<SourceFile>, Arc<AtomicUsize>);

impl Source for Echo {
    fn name(&self) -> &str {
        "echo"
    }

    fn list(&self, _: Slot, _: &Bound) -> Result<Vec<SourceFile>, BoxError> {
        Ok(self.0.clone())
    }

    fn open(&self, id: &str) -> Result<Box<dyn Read + '_>, BoxError> {
        self.1.fetch_add(1, Ordering::Relaxed);
        if id == "broken" {
            Err("the store is down".into())
        } else {
            Ok(Box::new(std::io::Cursor::new(id.to_owned())))
        }
    }
}

#[test]
fn a_hosts_source_fills_a_slot_and_is_read_once() {
    let mut world = World::with("mounts: {references: {kbSpaces: [docs]}}");
    world.write("project/knowledge/docs/a.md", "a");
    let reads = Arc::new(AtomicUsize::new(0));
    let serve = |world: &mut World, files: &[(&str, &str)]| {
        let files = files.iter().map(|&(path, id)| SourceFile::new(path, id)).collect();
        world.mounter = world.mounter.clone().source(Slot::References, Echo(files, reads.clone()));
    };
    serve(&mut world, &[("kb/docs/b.md", "one"), ("c.md", "two")]);
    world.apply();
    serve(&mut world, &[("kb/docs/b.md", "one"), ("c.md", "three")]);
    assert_eq!(world.apply().changes.len(), 1);
    let files =
        ["kb/docs/a.md", "kb/docs/b.md", "c.md"].map(|path| world.read(format!("image/references/{path}")));
    assert_eq!(files, ["a", "one", "three"]);
    assert_eq!(reads.load(Ordering::Relaxed), 3);

    for (files, fault) in [
        (&[("../AGENTS.md", "one")][..], "`..`"),
        (&[("kb/docs/a.md", "one")], "two entries"),
        (&[("x", "one"), ("x/y", "two")], "two entries"),
        (&[("x", "broken")], "the store is down"),
    ] {
        serve(&mut world, files);
        fails(world.try_plan(), &[fault]);
    }
}
