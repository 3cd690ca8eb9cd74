//! The page on the filtered view.
#![cfg(target_os = "linux")]

use crate::{page, transcript};

#[test]
fn the_view_goes_as_its_page_shows() {
    let (name, address) = ("Test", "test@example.com");
    let identity = [
        ("GIT_AUTHOR_NAME", name),
        ("GIT_AUTHOR_EMAIL", address),
        ("GIT_COMMITTER_NAME", name),
        ("GIT_COMMITTER_EMAIL", address),
    ];
    transcript::run(&page("docs/view.md"), &identity);
}
