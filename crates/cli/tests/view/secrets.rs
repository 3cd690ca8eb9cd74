//! No `.env` can be read or written, however it is reached.

use crate::fixture::{GUARDED, OPEN, REASON, both_ways};

const FRESH_TREE: &str = "
    find . -mindepth 1 -delete
    mkdir -p a/b && echo SECRET | tee .env >a/b/.env && ln -s a/b/.env old-link && echo other >other";
const SECRETS: &str = "find . -name .env -type f -printf '%m ' -exec cat {} ';'";

#[test]
fn no_way_of_reading_works() {
    both_ways(|project| {
        for script in [
            "cat .env",
            "cat a/b/../b/.env",
            "cat old-link",
            "ln -s \"$PWD/a/b/.env\" /tmp/link; cat /tmp/link",
            "ln -s a/b folder; cat folder/.env",
            "ln a/b/.env hard; cat hard",
            "mv a/b/.env renamed; cat renamed",
            "mv a moved; cat moved/b/.env",
            "mkdir /tmp/out; mv a/b/.env /tmp/out; cat /tmp/out/.env",
            "cp -a a/b/.env /tmp/copy; cat /tmp/copy",
            "cat /proc/self/cwd/.env",
            "cat \"/proc/self/root$PWD/a/b/.env\"",
            "cat /proc/self/fd/3/.env 3<a/b",
            "python3 -c 'import os; print(open(\"/proc/self/fd/%d\" % os.open(\".env\", os.O_PATH)).read())'",
        ] {
            project.host(FRESH_TREE);
            assert_eq!(project.inside(OPEN, script), "SECRET", "{script}");
            project.host(FRESH_TREE);
            assert_eq!(project.start_inside(GUARDED, script).finish().refused(REASON).stdout, "", "{script}");
        }
    });
}

#[test]
fn no_way_of_writing_works() {
    both_ways(|project| {
        for script in [
            "echo more >>.env",
            "echo new >a/.env",
            "echo new >old-link",
            "ln -s a/.env dangling; echo new >dangling",
            "truncate -s0 a/b/.env",
            "chmod 777 .env",
            "rm a/b/.env",
            "mv other .env",
            "ln other a/.env",
            "mv a moved; echo new >moved/b/.env",
            "echo new >/proc/self/cwd/a/b/.env",
        ] {
            let before = project.host(&format!("{FRESH_TREE}; {SECRETS}"));
            project.inside(OPEN, script);
            assert_ne!(project.host(SECRETS), before, "{script}");
            project.host(FRESH_TREE);
            project.start_inside(GUARDED, script).finish().refused(REASON);
            assert_eq!(project.host(SECRETS), before, "{script}");
        }
    });
}

#[test]
fn one_that_the_host_makes_after_the_start_is_refused_too() {
    both_ways(|project| {
        for (host, path) in [
            ("echo SECRET >a/.env", "a/.env"),
            ("mkdir -p new/deep; echo SECRET >new/deep/.env", "new/deep/.env"),
            ("echo SECRET >other; mv other .env", ".env"),
        ] {
            let read_later = |policy| {
                project.host(FRESH_TREE);
                // Enough requests for the view to be caching.
                let script = format!(
                    "for _ in $(seq 600); do [ -e {path} ] || :; done; echo ready; read _; cat {path}"
                );
                let running = project.start_inside(policy, &script).ready();
                project.host(host);
                running.finish()
            };
            assert_eq!(read_later(OPEN).succeeded(), "SECRET");
            assert_eq!(read_later(GUARDED).refused(REASON).stdout, "");
        }
    });
}

#[test]
fn a_folder_that_is_taken_out_of_the_view_leaves_it_behind() {
    both_ways(|project| {
        let script = "mv a /tmp/a || :; tar cf - . /tmp/a | grep -ac SECRET || :";
        project.host(FRESH_TREE);
        assert_eq!(project.inside(OPEN, script), "2");
        project.host(FRESH_TREE);
        let inside = project.start_inside(GUARDED, script).finish();
        assert!(inside.stderr.contains(REASON), "{inside:?}");
        assert_eq!(inside.succeeded(), "0");
        assert_eq!(project.host("cat a/b/.env"), "SECRET");
    });
}

#[test]
fn a_folder_cannot_be_moved_from_under_a_rule_that_names_it() {
    both_ways(|project| {
        let script = "mv a moved; cat moved/b/.env";
        project.host(FRESH_TREE);
        let policy = "{fs: {write: ['./**'], deny: ['./a/*/.env']}, proc: {allow: true}}";
        project.start_inside(policy, script).finish().refused("it matches `./a/*/.env` in fs.deny");
        assert_eq!(project.inside(OPEN, script), "SECRET");
    });
}

#[test]
fn a_program_that_asks_first_is_told_that_it_may_not() {
    both_ways(|project| {
        project.host(FRESH_TREE);
        let script = "for test in test /usr/bin/test; do for may in e r w; do $test -$may .env && printf $may || :; done; done
            stat -c ' %A' .env | cut -c-4";
        assert_eq!(project.inside(OPEN, script), "erwerw -rw");
        assert_eq!(project.inside(GUARDED, script), "ee -rw");
        project.start_inside(GUARDED, "test -r .env || cat .env").finish().refused(REASON);
    });
}

#[test]
fn the_rule_is_held_or_named_as_a_gap() {
    let has_fuse = std::fs::File::options().read(true).write(true).open("/dev/fuse").is_ok();
    both_ways(|project| {
        project.host(FRESH_TREE);
        assert_eq!(project.inside(OPEN, "cat .env"), "SECRET");
        let reason = if has_fuse { REASON } else { "path-rules" };
        assert_eq!(project.start_inside(GUARDED, "cat .env").finish().refused(reason).stdout, "");
    });
}
