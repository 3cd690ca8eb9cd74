//! Seeded properties of keys, paths and sequences of applies.

use std::collections::{BTreeMap, HashMap};

use bailiwick_mount::{ApplyOptions, Error, Outcome};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::world::{World, seeded};

const PATHS: &[&str] = &["a", "b", "a/x", "b/x", "b/y/z"];

#[derive(Clone, Debug)]
enum Item {
    File(u8),
    Script(u8),
    Link,
    Folder,
}

/// One change to the files that a composition is made from.
#[derive(Clone, Debug)]
enum Edit {
    Knowledge(&'static str, &'static str, Option<Item>),
    /// Mounts a slot, read-only or not, or drops it.
    Mount(&'static str, Option<bool>),
    Seed(&'static str, &'static str, Option<u8>),
    Text(&'static str, u8),
    Input(u8),
    Env(u8),
    Deny(u8),
    Commit(u8),
    Skill(bool),
    Persistence(bool),
}

fn edit() -> impl Strategy<Value = Edit> {
    let item = prop_oneof![
        (0..3u8).prop_map(Item::File),
        (0..3u8).prop_map(Item::Script),
        Just(Item::Link),
        Just(Item::Folder)
    ];
    let slot = || select(&["inputs", "references", "deliverables", "repos"][..]);
    let texts = &["project/templates/t.hbs", "org/AGENTS.md", "project/skills/review/notes.md"][..];
    prop_oneof![
        5 => (select(&["project", "org"][..]), select(PATHS), prop::option::of(item)).prop_map(|(tier, path, item)| Edit::Knowledge(tier, path, item)),
        3 => (slot(), any::<Option<bool>>()).prop_map(|(slot, mode)| Edit::Mount(slot, mode)),
        3 => (slot(), select(&["s", "t/u"][..]), prop::option::of(0..3u8)).prop_map(|(slot, path, text)| Edit::Seed(slot, path, text)),
        2 => (select(texts), 0..3u8).prop_map(|(path, text)| Edit::Text(path, text)),
        1 => (0..3u8).prop_map(Edit::Input),
        1 => (0..3u8).prop_map(Edit::Env),
        1 => (0..3u8).prop_map(Edit::Deny),
        1 => (0..2u8).prop_map(Edit::Commit),
        1 => any::<bool>().prop_map(Edit::Skill),
        1 => any::<bool>().prop_map(Edit::Persistence),
    ]
}

/// A world whose manifest is kept as JSON, to be edited.
struct Project {
    world: World,
    spec: Value,
    modes: BTreeMap<&'static str, bool>,
    seeds: BTreeMap<(&'static str, &'static str), u8>,
    commit: u8,
}

impl Project {
    fn new() -> Self {
        let world = World::new();
        world.origin("echo zero > same; echo zero > file; touch gone");
        world.origin("git tag v0; echo one > file; rm gone; mkdir gone; touch gone/new");
        world.sh("git -C origin tag v1; mkdir -p project/knowledge/docs org/knowledge/docs");
        world.write("project/templates/t.hbs", "{{text}}");
        world.write("project/skills/review/SKILL.md", "---\nname: review\ndescription: Reviews\n---\nLook.");
        let modes = BTreeMap::from([("inputs", true), ("references", true), ("deliverables", false)]);
        let project =
            Self { world, spec: json!({}), modes, seeds: BTreeMap::from([(("inputs", "s"), 0)]), commit: 0 };
        project.save();
        project
    }

    fn change(&mut self, edit: &Edit) {
        match *edit {
            Edit::Knowledge(tier, path, ref item) => {
                self.put(&format!("{tier}/knowledge/docs"), path, item.as_ref())
            }
            Edit::Mount(slot, Some(is_read_only)) => drop(self.modes.insert(slot, is_read_only)),
            Edit::Mount(slot, None) => drop(self.modes.remove(slot)),
            Edit::Seed(slot, path, Some(text)) => drop(self.seeds.insert((slot, path), text)),
            Edit::Seed(slot, path, None) => drop(self.seeds.remove(&(slot, path))),
            Edit::Text(path, text) => self.world.write(path, format!("{text} {{{{text}}}}")),
            Edit::Input(value) => self.spec["inputs"] = json!({"x": {"type": "number", "default": value}}),
            Edit::Env(value) => self.spec["env"] = json!([{"name": "X", "value": value}]),
            Edit::Deny(value) => {
                self.world.write("org/policy.yaml", format!("proc: {{deny: [tool{value}]}}"))
            }
            Edit::Commit(tag) => self.commit = tag,
            Edit::Skill(wanted) => {
                self.spec["skills"] = if wanted { json!([{"slug": "review"}]) } else { json!([]) }
            }
            Edit::Persistence(wanted) => {
                self.spec["persistence"] = json!({"paths": Vec::from_iter(wanted.then_some("state/db"))})
            }
        }
        self.save();
    }

    fn put(&self, folder: &str, path: &str, item: Option<&Item>) {
        let make = match item {
            None => "true".to_owned(),
            Some(Item::File(text)) => format!("echo {text} > {path}"),
            Some(Item::Script(text)) => format!("echo {text} > {path}; chmod +x {path}"),
            Some(Item::Link) => format!("ln -s sibling {path}"),
            Some(Item::Folder) => format!("mkdir {path}"),
        };
        let clear = "for way in a b b/y; do case $P in $way/*) test -d $way || rm -f $way; mkdir -p $way;; esac; done";
        self.world.sh(&format!("cd {folder}; P={path}; {clear}; rm -rf $P; {make}"));
    }

    fn save(&self) {
        let mut spec = self.spec.clone();
        for (&slot, &is_read_only) in &self.modes {
            let mount = &mut spec["mounts"][slot];
            mount["mode"] = json!(if is_read_only { "read-only" } else { "read-write" });
            match slot {
                "references" => mount["kbSpaces"] = json!(["docs"]),
                "repos" => {
                    mount["work"] = json!([{"url": "$ROOT/origin", "ref": format!("v{}", self.commit)}])
                }
                _ => {}
            }
        }
        let seeds = self.seeds.iter().filter(|((slot, _), _)| self.modes.contains_key(slot));
        let seeds = seeds.map(|((slot, path), text)| json!({"slot": slot, "path": path, "template": "t", "vars": {"text": text}}));
        spec["seedFiles"] = seeds.collect();
        let keys: Vec<_> =
            spec.as_object().unwrap().iter().map(|(key, value)| format!("{key}: {value}")).collect();
        self.world.manifest(&keys.join("\n"));
    }

    /// A fresh image's files, variables, modes and policy.
    fn fresh_view(&self) -> (BTreeMap<String, String>, String) {
        self.world.sh("rm -rf fresh");
        let image = self.world.apply_to("fresh", &ApplyOptions::default()).unwrap().image;
        let policy: Vec<_> = image.layers(None).into_iter().map(|layer| layer.document).collect();
        (self.world.content("fresh"), format!("{:?} {policy:?}", image.environment(&|_: &str| None).unwrap()))
    }
}

/// Paths and names that try to leave their folder.
fn hostile() -> impl Strategy<Value = String> {
    let pieces = &[
        "..",
        ".",
        "/",
        "//",
        "a",
        "\\",
        "\0",
        "~",
        ".bailiwick",
        ".git",
        "$ROOT",
        "../..",
        " ",
        "\n",
        "%2e",
        "é",
        "*",
    ][..];
    prop_oneof![Just("a".to_owned()), vec(select(pieces), 1..5).prop_map(|pieces| pieces.concat())]
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn any_sequence_of_changes_ends_like_a_fresh_apply(steps in vec((vec(edit(), 1..4), any::<bool>()), 1..6)) {
        let mut project = Project::new();
        let mut image = project.world.apply().image;
        let mut work = Vec::new();
        for (number, (edits, agent_writes)) in steps.iter().enumerate() {
            for root in image.writable().iter().filter(|_| *agent_writes).take(2) {
                work.push(format!("{root}/work-{number}"));
                project.world.write(format!("image/{root}/work-{number}"), "work");
            }
            edits.iter().for_each(|edit| project.change(edit));
            image = match project.world.try_apply() {
                Err(Error::WouldDiscard { paths }) => {
                    prop_assert!(paths.iter().all(|path| work.contains(path)), "{paths:?}");
                    work.retain(|path| !paths.contains(path));
                    project.world.apply_to("image", &ApplyOptions { discard: true, ..ApplyOptions::default() }).unwrap().image
                }
                applied => applied.unwrap().image,
            };
        }
        prop_assert_eq!(project.world.apply().outcome, Outcome::Unchanged);
        let mut content = project.world.content("image");
        prop_assert!(work.iter().all(|path| content.remove(path).is_some()), "{work:?} in {content:?}");
        prop_assert_eq!(content, project.fresh_view().0);
    }

    #[test]
    fn two_states_with_one_key_look_the_same_to_the_agent(edits in vec(edit(), 1..8)) {
        let mut project = Project::new();
        let mut seen = HashMap::from([(project.world.plan().key(), project.fresh_view())]);
        for edit in &edits {
            project.change(edit);
            let view = project.fresh_view();
            prop_assert_eq!(seen.entry(project.world.plan().key()).or_insert_with(|| view.clone()), &view, "{:?}", edit);
        }
    }

    #[test]
    fn a_key_ignores_order_and_location(
        (inputs, shuffled) in btree_map("[a-e]{1,2}", 0..9u8, 1..6)
            .prop_map(Vec::from_iter)
            .prop_flat_map(|inputs| (Just(inputs.clone()), Just(inputs).prop_shuffle()))
    ) {
        let key = |inputs: &[(String, u8)]| {
            let list = |item: &dyn Fn(&str, u8) -> String| inputs.iter().map(|(name, value)| item(name, *value)).collect::<Vec<_>>().join(", ");
            let world = World::with(&format!(
                "inputs: {{all: {{type: object}}, {}}}\nmounts: {{inputs: true, uploads: true, references: {{kbSpaces: [docs]}}}}
                 env: [{}]\npolicy: {{proc: {{allow: [ls]}}}}",
                list(&|name, _| format!("{name}: {{type: number}}")),
                list(&|name, _| format!("{{name: {}, value: '${{input.{name}}}'}}", name.to_uppercase())),
            ));
            let uploads = inputs.iter().map(|(name, value)| {
                world.write(format!("project/knowledge/docs/{name}"), [*value]);
                world.root.join("project/knowledge/docs").join(name)
            });
            let uploads: Vec<_> = uploads.collect();
            let members = list(&|name, value| format!("\"{name}\": {value}"));
            let given = serde_json::from_str(&format!("{{{members}, \"all\": {{{members}}}}}")).unwrap();
            world.mounter.plan(&world.try_bind(&given).unwrap(), &uploads).unwrap().key()
        };
        prop_assert_eq!(key(&inputs), key(&shuffled));
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    /// Each value goes in once through the manifest's own checks, and once straight into the bound composition.
    #[test]
    fn no_value_puts_a_file_outside_the_image(place in 0..5usize, value in hostile()) {
        let world = World::with(
            "inputs: {seed: {type: string, default: s}, space: {type: string, default: a}, keep: {type: string, default: k}}
             mounts: {deliverables: true, references: {kbSpaces: ['${input.space}']}, deliverable-specs: true}
             seedFiles: [{slot: deliverables, path: '${input.seed}', content: x}]
             persistence: {paths: ['${input.keep}']}\nagent: {slug: a, deliverableSpecRef: spec}",
        );
        world.write("project/knowledge/a/file", "x");
        world.write("project/deliverable-specs/spec.json", r#"{"ref": "spec", "outputContract": {}}"#);
        world.write("deep/down/neighbour", "x");
        let value = value.replace("$ROOT", world.root.as_str());
        let mut forged = world.bound();
        match place {
            0 => forged.seeds[0].value.path = (&value).into(),
            1 => forged.knowledge[0].name = value.clone(),
            2 => forged.persistence[0] = (&value).into(),
            3 => forged.knowledge[0].parts[0].path = (&value).into(),
            _ => forged.deliverable.as_mut().unwrap().slug = value.clone(),
        }
        let given = world.try_bind(&json!({ ["seed", "space", "keep"][place % 3]: value }));
        let outside = || {
            let mut content = world.content(".");
            content.retain(|path, _| !path.starts_with("cache") && !path.starts_with("deep/down/image"));
            content
        };
        let before = outside();
        for bound in given.into_iter().chain([forged]) {
            let applied = world.mounter.plan(&bound, &[]).and_then(|plan| {
                world.mounter.apply(&plan, world.root.join("deep/down/image"), &ApplyOptions::default())
            });
            prop_assert!(applied.is_ok() || value != "a");
            prop_assert_eq!(outside(), before.clone());
            if applied.is_ok() {
                let record: Vec<_> = world.stamps("deep/down/image/.bailiwick").into_keys().collect();
                prop_assert_eq!(record, ["occupied", "placed", "plan.json", "record.json"]);
            }
        }
    }
}
