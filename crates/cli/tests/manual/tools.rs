//! The pages on tools and secrets.

use crate::{page, transcript};

/// Runs a page in which a line "`PATH`:" and the block after it stand for saving that file.
fn run_with_files(name: &str) {
    let (page, file) = (page(name), regex::Regex::new(r"(?ms)^`(\S+)`:\n\n```\w+\n(.*?)^```").unwrap());
    let save = |found: &regex::Captures<'_>| {
        let (path, text) = (&found[1], found[2].replace('\n', r"\n").replace('\'', r"\'"));
        format!("```console\n$ mkdir -p $(dirname {path}) && printf %s $'{text}' > {path}\n```")
    };
    transcript::run(&file.replace_all(&page, save), &[]);
}

#[test]
fn the_page_on_tools_goes_as_it_shows() {
    run_with_files("docs/tools.md");
}

#[test]
fn the_page_on_secrets_goes_as_it_shows() {
    transcript::run(&page("docs/secrets.md"), &[]);
}
