//! The files in `tests/cases`, on a real disk.

use std::fs;
use std::path::Path;

use bailiwick_policy::{Anchors, Policy, Request};
use serde_json::Value;
use test_support::Scratch;

use crate::layer;

fn misses(file: &Path) -> Vec<String> {
    let scratch = Scratch::default().beneath("w [1] (a)");
    let (root, home) = (scratch.root(), scratch.root().with_file_name("h {x}"));
    let text =
        fs::read_to_string(file).unwrap().replace("{root}", root.as_str()).replace("{home}", home.as_str());
    let group: Value = serde_json::from_str(&text).unwrap();
    fs::create_dir(&home).unwrap();
    for name in group["files"].as_array().into_iter().flatten() {
        scratch.write(name.as_str().unwrap(), "");
    }
    for (name, target) in group["links"].as_object().into_iter().flatten() {
        scratch.link(name, target.as_str().unwrap());
    }

    let base = Policy::new(layer(group["policy"].clone()), &Anchors::new(root).with_home(home)).unwrap();
    let narrowings = group["narrow"].as_array().into_iter().flatten();
    let policy = narrowings.fold(base, |policy, next| policy.narrow(layer(next.clone())).unwrap()).on_disk();
    let miss = |case: &Value| {
        let mut request = case[1].clone();
        let cwd = request.as_object_mut().unwrap().remove("cwd").unwrap_or(".".into());
        let got = serde_json::from_value::<Request>(request).map_or("deny".to_owned(), |request| {
            policy.decide_in(cwd.as_str().unwrap(), &request).decision().to_string()
        });
        (!case[0].as_str().unwrap().contains(&got)).then(|| format!("{}: {case} got {got}", file.display()))
    };
    group["cases"].as_array().unwrap().iter().filter_map(miss).collect()
}

#[test]
fn every_case_file_passes() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files: Vec<_> =
        files.filter(|file| file.extension().is_some_and(|extension| extension == "json")).collect();
    assert!(files.len() >= 13);
    let misses: Vec<_> = files.iter().flat_map(|file| misses(file)).collect();
    assert!(misses.is_empty(), "{misses:#?}");
}
