//! The promises of a view while several callers keep it busy, which is when it answers opens with least work.

use std::fs::{self, File};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use test_support::eventually;

use crate::fixture::{Host, Mounted, isolated, threads};

const ROUNDS: usize = 40;

/// Runs `round` on one folder after another, each time in a rush. The kernel holds the folder's `d/file` already.
fn in_a_rush(round: impl Fn(&Host, &Mounted, &str)) {
    let host = Host::with(&["busy", ".env"]);
    (0..ROUNDS).for_each(|folder| host.write(&format!("{folder}/d/file"), "old"));
    // A file's times are trusted only once a coarse clock has ticked.
    thread::sleep(Duration::from_millis(30));
    let view = host.denying(&[".env"]).warm();
    (0..ROUNDS).for_each(|folder| assert_eq!(view.read(&format!("{folder}/d/file")).unwrap(), "old"));

    let (is_over, busy) = (&AtomicBool::new(false), &view.at("busy"));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(move || {
                while !is_over.load(Ordering::Relaxed) {
                    assert_eq!(fs::read(busy).unwrap(), b"busy");
                }
            });
        }
        let _ending = Ending(is_over);
        for folder in 0..ROUNDS {
            eventually(|| !threads("view:rush").is_empty());
            assert_eq!(view.read(&format!("{folder}/d/file")).unwrap(), "old");
            round(&host, &view, &format!("{folder}/d"));
        }
    });
    eventually(|| threads("view:rush").is_empty());
}

/// Stops the other callers, even after a failure.
struct Ending<'a>(&'a AtomicBool);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

isolated! {
    fn an_open_sees_an_edit_and_a_replaced_folder_at_once() {
        in_a_rush(|host, view, folder| {
            host.write(&format!("{folder}/file"), "new");
            assert_eq!(view.read(&format!("{folder}/file")).unwrap(), "new");
        });
        in_a_rush(|host, view, folder| {
            let above = host.at(folder).parent().unwrap().to_owned();
            fs::rename(&above, above.with_extension("old")).unwrap();
            host.write(&format!("{folder}/file"), "new");
            assert_eq!(view.read(&format!("{folder}/file")).unwrap(), "new");
        });
    }

    fn an_open_is_judged() {
        in_a_rush(|host, view, folder| {
            let denied = format!("{folder}/.env");
            fs::rename(host.at(folder).join("file"), host.at(&denied)).unwrap();
            view.refused(view.read(&denied), "it matches `.env`");
            assert_eq!(view.read(&format!("{folder}/file")).unwrap_err().kind(), io::ErrorKind::NotFound);
        });
    }

    fn an_open_file_outlives_its_name_and_can_be_locked() {
        in_a_rush(|host, view, folder| {
            let file = File::open(view.at(folder).join("file")).unwrap();
            fs::remove_file(host.at(folder).join("file")).unwrap();
            eventually(|| !view.at(folder).join("file").exists());
            assert_eq!(io::read_to_string(file).unwrap(), "old");
        });
        in_a_rush(|host, view, folder| {
            let [inside, outside] = [view.at(folder), host.at(folder)].map(|at| File::open(at.join("file")).unwrap());
            fs::remove_file(view.at(folder).join("file")).unwrap();
            inside.lock().unwrap();
            assert!(outside.try_lock().is_err());
        });
    }
}
