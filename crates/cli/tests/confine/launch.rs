//! `launch`: what an installed program brings with it, and what it does not.

use crate::fixture::Place;

const LAUNCH: &str = "bailiwick launch --watch everything --policy ../policy.yaml";
const GRANTED: &str = "bailiwick launch --policy ../wide.yaml";

fn place() -> Place {
    let agent = "#!/usr/bin/env node\nprocess.stdout.write(require('dependency')); require('child_process').execSync(process.argv[2], {stdio: 'inherit'})";
    let place = Place::new()
        .with("../policy.yaml", "proc: {allow: cat *}")
        .with("../wide.yaml", "{fs: {read: [../npm, ../home]}, proc: {allow: true}}")
        .with("../npm/node_modules/agent/cli.js", agent)
        .with("../npm/node_modules/agent/helper", "#!/bin/sh\necho helped")
        .with("../npm/node_modules/dependency/index.js", "module.exports = 'loaded '")
        .with("../npm/node_modules/dependency/program", "#!/bin/sh")
        .with("../npm/secret", "")
        .with("../home/loose", "#!/bin/sh\ncat $1")
        .with("../home/.token", "");
    place.sh("ln -s ../npm/node_modules/agent/cli.js ../bin/agent").ok();
    place
}

#[test]
fn the_program_needs_no_grant_and_brings_its_install_folder() {
    let place = place();
    place.sh("bailiwick exec --policy ../policy.yaml -- agent true").ends(127, "cannot run agent");
    assert_eq!(
        place.sh(&format!("{LAUNCH} -- agent ../npm/node_modules/agent/helper")).ok(),
        "loaded helped\n"
    );
    for (line, reason) in [
        ("../npm/node_modules/dependency/program", "proc.allow"),
        ("node -e 1", "proc.allow"),
        ("cat ../npm/secret", "npm/secret` in fs.read"),
    ] {
        place.sh(&format!("{GRANTED} -- agent '{line}'")).ok();
        place.sh(&format!("{LAUNCH} -- agent '{line}'")).ends(1, reason);
    }
    place.sh(&format!("{LAUNCH} -- no-such")).ends(127, "cannot find");
}

#[test]
fn a_program_loose_in_the_home_brings_only_itself() {
    let place = place();
    place.sh(&format!("{LAUNCH} -- ../home/loose ../home/loose")).ok();
    place.sh(&format!("{GRANTED} -- ../home/loose ../home/.token")).ok();
    place.sh(&format!("{LAUNCH} -- ../home/loose ../home/.token")).ends(1, ".token` in fs.read");
}

#[test]
fn a_home_is_kept_when_it_is_asked_for() {
    let place = place();
    place.sh(&format!("{LAUNCH} --home ../kept -- agent 'echo note > ~/note'")).ok();
    assert_eq!(place.sh(&format!("{LAUNCH} --home ../kept -- agent 'cat ~/note'")).ok(), "loaded note\n");
    place.sh(&format!("{LAUNCH} -- agent 'cat ~/note'")).ends(1, "No such file");
}
