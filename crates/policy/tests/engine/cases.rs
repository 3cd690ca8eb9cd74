//! The files in `tests/cases`, on a real disk.

use std::fs;
use std::path::Path;

use bailiwick_policy::{Anchors, Policy, Request};
use camino::Utf8PathBuf;
use serde_json::Value;

use crate::layer;

fn misses(file: &Path) -> Vec<String> {
    let scratch = tempfile::tempdir().unwrap();
    let top = Utf8PathBuf::try_from(scratch.path().canonicalize().unwrap()).unwrap();
    let (root, home) = (top.join("w [1] (a)"), top.join("h {x}"));
    let text =
        fs::read_to_string(file).unwrap().replace("{root}", root.as_str()).replace("{home}", home.as_str());
    let group: Value = serde_json::from_str(&text).unwrap();
    let place = |name: &str| {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        root.join(name)
    };
    [&root, &home].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    for name in group["files"].as_array().into_iter().flatten() {
        fs::write(place(name.as_str().unwrap()), "").unwrap();
    }
    for (name, target) in group["links"].as_object().into_iter().flatten() {
        std::os::unix::fs::symlink(target.as_str().unwrap(), place(name)).unwrap();
    }

    let base = Policy::new(layer(group["policy"].clone()), &Anchors::new(&root).with_home(home)).unwrap();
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
