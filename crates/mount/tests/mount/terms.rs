//! An image's paths, environment and policy.

use bailiwick_mount::{Image, ImagePath};
use bailiwick_policy::{Anchors, Layer, Policy};
use serde_json::json;

use crate::world::{World, fails};

fn policy(image: &Image, supplied: Option<serde_json::Value>) -> Policy {
    let supplied = supplied.map(|document| Layer::new("supplied", serde_json::from_value(document).unwrap()));
    image.policy(supplied, &Anchors::new("/workspace")).unwrap()
}

#[test]
fn the_slots_are_the_grant_and_the_record_is_never_listed() {
    let world = World::full();
    world.apply();
    let image = Image::open(world.root.join("image")).unwrap();
    let names = |paths: &[ImagePath]| paths.iter().map(ImagePath::as_str).collect::<Vec<_>>().join(" ");
    assert_eq!(names(image.read_only()), "AGENTS.md context.json references");
    assert_eq!(names(image.writable()), ".memory deliverables repos");

    let policy = policy(&image, None);
    assert!(
        policy.write(&"deliverables/a").is_allowed()
            && policy.read(&"references/kb/docs/guide.md").is_allowed()
    );
    assert!(
        !policy.write(&"references/a").is_allowed() && !policy.read(&".bailiwick/record.json").is_allowed()
    );
    assert!(!policy.argv(&["git", "status"]).is_allowed());
}

#[test]
fn a_supplied_policy_stays_under_the_ceilings_and_the_modes() {
    let world = World::with("mounts: {inputs: true, deliverables: true}");
    world.write("org/policy.yaml", "proc: {deny: [curl]}");
    let everything = json!({"fs": {"write": true}, "proc": {"allow": true}});
    let supplied = policy(&world.apply().image, Some(everything.clone()));
    assert!(supplied.argv(&["git"]).is_allowed() && supplied.write(&"/elsewhere").is_allowed());
    assert!(!supplied.argv(&["curl"]).is_allowed() && !supplied.write(&"inputs/inputs.json").is_allowed());
    assert!(!supplied.read(&".bailiwick/record.json").is_allowed());

    world.manifest("mounts: {deliverables: true}\npolicy: {proc: {allow: [ls]}}");
    let own = policy(&world.apply().image, Some(everything));
    assert!(own.argv(&["ls"]).is_allowed() && !own.argv(&["git"]).is_allowed());
}

#[test]
fn credentials_are_joined_in_only_when_asked_for() {
    let world = World::with(
        "credentials: [{name: TOKEN, required: true}, {name: SPARE}]
         env: [{name: AUTH, value: 'Bearer ${credential.TOKEN}'}, {name: PLAIN, value: text}, {name: MAYBE, value: '${credential.SPARE}'}]",
    );
    let image = world.apply().image;
    let variables = image.environment(&|name: &str| (name == "TOKEN").then(|| "hunter2".to_owned())).unwrap();
    let seen: Vec<_> = variables
        .iter()
        .map(|variable| (variable.name.as_str(), variable.value(), variable.is_secret()))
        .collect();
    assert_eq!(
        seen,
        [("TOKEN", "hunter2", true), ("AUTH", "Bearer hunter2", true), ("PLAIN", "text", false)]
    );
    assert!(!format!("{variables:?}").contains("hunter2"));
    fails(image.environment(&|_: &str| None), &["TOKEN is required"]);
}

#[test]
fn persistence_cannot_open_up_a_read_only_path() {
    for path in ["AGENTS.md", ".agents", ".agents/skills/review/notes", "repos", "repos/app/build"] {
        let world = World::with(&format!(
            "skills: [{{slug: review}}]\npersistence: {{paths: [{path}]}}
             mounts: {{repos: {{work: [{{url: $ROOT/origin, name: app, mode: read-only}}]}}}}"
        ));
        world.origin("touch file");
        world.write("project/skills/review/SKILL.md", "---\nname: review\ndescription: Reviews\n---\nLook.");
        match world.try_bind(&json!({})) {
            Ok(bound) => fails(world.mounter.plan(&bound, &[]), &[path, "read-only"]),
            Err(error) => assert!(error.to_string().contains(path), "{error}"),
        }
    }
}
