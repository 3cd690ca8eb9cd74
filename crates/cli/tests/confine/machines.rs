//! Machines that really lack something, and addresses that are not loopback. Each is made in namespaces of the
//! test's own, so nothing outside is changed or reached.

use crate::fixture::Place;

const FOLDERS: &str = "{fs: {read: ./src, write: ./data}, proc: {allow: [cat *, touch *]}}";
const GLOBS: &str = "{fs: {read: ./src, write: ./data, deny: .env}, proc: {allow: [cat *, touch *]}}";

/// As Docker has it, and as Ubuntu does, where the namespace can be made and nothing mounted in it.
const WITHOUT_NAMESPACES: [&str; 2] =
    ["echo 0 > /proc/sys/user/max_user_namespaces", "mount --bind /dev/null /proc/uptime"];
const WITHOUT_FUSE: &str = "mount --bind /dev/null /dev/fuse";

fn place() -> Place {
    Place::new()
        .with("folders.yaml", FOLDERS)
        .with("globs.yaml", GLOBS)
        .with("../all.yaml", "{fs: {write: ./**}, proc: {allow: true}}")
        .with("src/a", "a")
        .with("data/.env", "")
        .with("secret", "")
}

/// Shows that all that the tests below are refused works on that machine when it is granted.
fn all_works_when_granted(machine: &str) {
    let granted = "bailiwick exec --policy $ALL -- sh -ec \"cat secret; touch src/new; id\"";
    place().sh(&format!("export ALL=$PWD/../all.yaml; {}", on(machine, granted))).ok();
}

fn on(machine: &str, script: &str) -> String {
    format!("unshare --map-root-user --mount sh -ec '{machine}; {script}'")
}

#[test]
fn without_user_namespaces_whole_folders_and_commands_hold() {
    let place = place();

    for machine in WITHOUT_NAMESPACES {
        all_works_when_granted(machine);
        let exec = |words: &str| {
            place.sh(&on(
                machine,
                &format!("bailiwick exec --policy folders.yaml --watch everything -- {words}"),
            ))
        };
        assert_eq!(exec("cat src/a").ok(), "a");
        exec("touch data/new").ok();
        exec("cat secret").ends(1, "Permission denied").ends(1, "`./secret` in fs.read");
        exec("touch src/new").ends(1, "Permission denied").ends(1, "`./src/new` in fs.write");
        exec("id").ends(126, "proc.allow");
    }
}

#[test]
fn a_gap_stops_the_start_until_it_is_accepted() {
    let place = place();
    for (machine, fix) in [(WITHOUT_NAMESPACES[0], "allow user namespaces"), (WITHOUT_FUSE, "open /dev/fuse")]
    {
        let exec =
            |words: &str| place.sh(&on(machine, &format!("bailiwick exec --policy globs.yaml {words}")));
        all_works_when_granted(machine);
        let stderr = exec("-- touch data/ran").ends(125, "--accept-gap path-rules").stderr;
        assert!(stderr.contains(fix) && !place.path("data/ran").exists(), "{stderr}");
        exec("--accept-gap path-rules -- cat src/a data/.env").ok();
        exec("--accept-gap path-rules --watch reads -- cat secret").ends(1, "`./secret` in fs.read");
        exec("--accept-gap path-rules -- id").ends(126, "proc.allow");
    }
}

#[test]
fn doctor_names_what_is_missing_and_the_fix() {
    let place = place();
    assert!(place.sh("bailiwick doctor").ok().starts_with("ok       namespaces"));
    for machine in WITHOUT_NAMESPACES {
        let report = place.sh(&on(machine, "bailiwick doctor")).ok();
        assert!(
            report.starts_with("missing  namespaces") && report.contains("fix: allow user namespaces"),
            "{report}"
        );
    }
    let report = place.sh(&on(WITHOUT_FUSE, "bailiwick doctor")).ok();
    assert!(report.contains("missing  fuse"), "{report}");
}

#[test]
fn addresses_are_judged_as_well_as_names() {
    let place = Place::new().with("index.html", "hello").with(
        "run",
        "#!/bin/sh -e
        ip link set lo up; ip address add 192.0.2.1 dev lo; ip address add 192.0.2.2 dev lo; ip address add 2001:db8::1 dev lo nodad
        python3 -m http.server --bind :: 80 >/dev/null 2>&1 &
        until curl -s localhost >/dev/null; do sleep 0.05; done
        for grant in 192.0.2.0/24 192.0.2.1 '[2001:db8::1]:80' api.test; do
            echo \"{network: {allow: '$grant'}, proc: {allow: curl *}}\" > ../policy.yaml
            for host in 192.0.2.1 192.0.2.2 '[2001:db8::1]' api.test; do
                bailiwick exec --policy ../policy.yaml --resolve api.test=192.0.2.2 -- curl -s $host || printf refused
                printf ' '
            done
            echo
        done",
    );
    let run = place
        .sh("unshare --map-root-user --net --pid --fork --mount-proc ./run")
        .ends(0, "`192.0.2.2:80` is denied");
    let rows = [
        "hello hello refused refused",
        "hello refused refused refused",
        "refused refused hello refused",
        "refused refused refused hello",
    ];
    assert_eq!(run.stdout.lines().map(str::trim).collect::<Vec<_>>(), rows);
}

#[test]
fn a_project_among_the_systems_files_keeps_its_rules() {
    let place = place();
    let moved = "mount --bind . /usr/src; cd /usr/src";
    all_works_when_granted(moved);
    for (options, refusal) in [("", "No such file"), ("--without namespaces", "Permission denied")] {
        let exec = |words: &str| {
            place.sh(&on(
                moved,
                &format!("bailiwick exec --policy folders.yaml --watch everything {options} -- {words}"),
            ))
        };
        exec("touch data/new").ok();
        exec("cat src/a").ok();
        exec("cat secret").ends(1, refusal).ends(1, "`./secret` in fs.read");
    }
}

#[test]
fn a_write_among_the_systems_files_needs_a_grant() {
    let place = place().with("../system.yaml", "{fs: {write: /usr/src}, proc: {allow: true}}");
    let touch = |policy: &str| {
        place.sh(&on(
            "mount -t tmpfs own /usr/src",
            &format!("bailiwick exec --policy ../{policy} -- touch /usr/src/new"),
        ))
    };
    touch("system.yaml").ok();
    touch("all.yaml").ends(1, "`/usr/src/new` in fs.write");
}
