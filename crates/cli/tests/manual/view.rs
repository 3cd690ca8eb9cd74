//! The page on the filtered view.
#![cfg(target_os = "linux")]

use crate::{page, transcript};

#[test]
fn the_view_goes_as_its_page_shows() {
    transcript::run(&page("docs/view.md"), &test_support::GIT_IDENTITY);
}
