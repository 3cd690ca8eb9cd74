//! The host's edits, seen from inside.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};

use test_support::eventually;

use crate::fixture::{Host, Mounted, errno, isolated};

/// A view with watches, and one of a user who has none left.
fn watched_and_not(test: fn(&Host, &Mounted)) {
    for watches in ["1000", "0"] {
        // This limit is the test's own user namespace's.
        fs::write("/proc/sys/user/max_inotify_watches", watches).unwrap();
        let host = Host::with(&["d/a", "d/e/b"]);
        test(&host, &host.denying(&[".env"]).warm());
    }
}

isolated! {
    fn an_open_sees_the_current_content_at_once() {
        watched_and_not(|host, view| {
            for round in 0..300 {
                // Of one length, and within one tick of a coarse clock.
                let content = format!("{round:03}");
                match round % 3 {
                    0 => host.write("d/a", &content),
                    1 => File::options().write(true).open(host.at("d/a")).unwrap().write_all(content.as_bytes()).unwrap(),
                    _ => {
                        host.write("next", &content);
                        fs::rename(host.at("next"), host.at("d/a")).unwrap();
                    }
                }
                assert_eq!(view.read("d/a").unwrap(), content);

                let name = format!("d/new-{round}");
                assert_eq!(errno(view.read(&name)), libc::ENOENT);
                host.write(&name, &content);
                assert_eq!(view.read(&name).unwrap(), content);
                fs::remove_file(host.at(&name)).unwrap();
                assert_eq!(errno(view.read(&name)), libc::ENOENT);
            }
        });
    }

    fn listings_and_attributes_follow_the_host() {
        watched_and_not(|host, view| {
            let status = |path| fs::metadata(view.at(path)).unwrap();
            assert_eq!((view.list("d"), status("d/a").len()), (vec!["a".into(), "e".into()], 3));
            host.write("d/a", "longer");
            eventually(|| status("d/a").len() == 6);
            fs::set_permissions(host.at("d/e"), Permissions::from_mode(0o700)).unwrap();
            eventually(|| status("d/e").mode() & 0o777 == 0o700);
            host.write("d/.env", "");
            host.write("d/c", "");
            eventually(|| view.list("d") == ["a", "c", "e"]);
            assert_eq!(view.list("d/e"), ["b"]);
            fs::rename(host.at("d/e"), host.at("f")).unwrap();
            eventually(|| !view.at("d/e/b").exists() && view.list("f") == ["b"]);
            host.write("f/g", "");
            eventually(|| view.list("f") == ["b", "g"]);
            // The new folder is likely to get the old one's inode number.
            fs::remove_dir_all(host.at("f")).unwrap();
            host.write("f/h", "");
            eventually(|| view.list("f") == ["h"]);
            host.write("f/i", "");
            eventually(|| view.list("f") == ["h", "i"]);
        });
    }

    fn a_folder_that_is_replaced_while_it_is_opened_can_be_listed() {
        watched_and_not(|host, view| {
            let opened = File::open(view.at("d/e")).unwrap();
            fs::rename(host.at("d/e"), host.at("aside")).unwrap();
            host.write("d/e/new", "");
            host.write("d/e/.env", "");
            eventually(|| view.list("d/e") == ["new"]);
            assert!(opened.metadata().unwrap().is_dir());
            assert_eq!(rustix::fs::statat(&opened, "new", rustix::fs::AtFlags::empty()).unwrap().st_size, 0);
            let names = rustix::fs::Dir::new(opened).unwrap().map(|entry| entry.unwrap().file_name().to_owned());
            assert_eq!(names.filter(|name| name.count_bytes() > 2).collect::<Vec<_>>(), [c"new"]);
        });
    }

    fn an_open_file_follows_the_host() {
        watched_and_not(|host, view| {
            for writable in [false, true] {
                host.write("d/a", "old");
                let file = File::options().read(true).write(writable).open(view.at("d/a")).unwrap();
                let holds = |expected: &[u8]| {
                    let mut content = [0; 16];
                    let length = file.read_at(&mut content, 0).unwrap();
                    content[..length] == *expected
                };
                assert!(holds(b"old"));
                host.write("d/a", "newer");
                eventually(|| holds(b"newer"));
            }
        });
    }

    fn an_edit_through_one_hard_link_shows_through_the_other() {
        let host = Host::with(&["a"]);
        let view = host.denying(&[]).warm();
        fs::hard_link(view.at("a"), view.at("b")).unwrap();
        let [a, b] = ["a", "b"].map(|name| File::options().read(true).write(true).open(view.at(name)).unwrap());
        let mut byte = [0];
        b.read_exact_at(&mut byte, 0).unwrap();
        // The edit must get another modification time, even from a coarse clock.
        std::thread::sleep(std::time::Duration::from_millis(20));
        a.write_all_at(b"x", 0).unwrap();
        b.set_permissions(Permissions::from_mode(0o600)).unwrap();
        b.read_exact_at(&mut byte, 0).unwrap();
        assert_eq!(byte, *b"x");

        fs::remove_file(view.at("a")).unwrap();
        assert_eq!(b.metadata().unwrap().len(), 1);
        a.set_len(9).unwrap();
        assert_eq!(b.metadata().unwrap().len(), 9);
    }

    fn appends_from_both_sides_are_all_kept() {
        let host = Host::with(&["log"]);
        let view = host.denying(&[]).warm();
        let mut sides = [host.at("log"), view.at("log")].map(|path| File::options().append(true).open(path).unwrap());
        (0..2000).for_each(|line| sides[line % 2].write_all(format!("{line}\n").as_bytes()).unwrap());
        let expected: String = (0..2000).map(|line| format!("{line}\n")).collect();
        assert_eq!(view.read("log").unwrap(), format!("log{expected}"));
    }

    fn a_name_that_is_missed_everywhere_still_appears() {
        let host = Host::with(&["0/x", "1/x", "2/x", "3/x", "4/x", "5/x"]);
        let view = host.denying(&[]).warm();
        (0..6).for_each(|folder| assert!(!view.at(format!("{folder}/.gitignore")).exists()));
        host.write("5/.gitignore", "");
        eventually(|| view.at("5/.gitignore").exists());
    }

    fn lost_events_lose_no_edit() {
        let host = Host::with(&["d/a", "d/gone", "one", "two", ".env"]);
        // The server waits for its sink, which here fills the kernel's queue of events and only then edits.
        let [one, two, edited, gone] = ["one", "two", "d/a", "d/gone"].map(|path| host.at(path));
        let flood = move |_| {
            let queue = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
            let files = [&one, &two].map(|path| File::create(path).unwrap());
            (0..=queue.trim().parse().unwrap()).for_each(|event: usize| files[event % 2].write_all_at(b"x", 0).unwrap());
            fs::write(&edited, "longer").unwrap();
            fs::remove_file(&gone).unwrap();
        };
        let rules = serde_json::json!({"write": ["./**"], "deny": [".env"]});
        let view = host.view(rules, |builder| builder.on_refusal(flood)).warm();
        assert_eq!(view.list("d"), ["a", "gone"]);
        assert_eq!(errno(view.read(".env")), libc::EACCES);
        eventually(|| fs::metadata(view.at("d/a")).unwrap().len() == 6 && !view.at("d/gone").exists());
        eventually(|| view.list("d") == ["a"]);
    }
}
