//! The pages on the ladder, its formats and images.

use crate::{bailiwick, page, repository, transcript};

#[test]
fn the_page_on_images_goes_as_it_shows() {
    transcript::run(&page("docs/images.md"), &[]);
}

#[test]
fn the_pages_on_checking_and_formats_go_as_they_show() {
    transcript::run(&page("docs/check.md"), &[]);
    transcript::run(&page("docs/formats.md"), &[]);
}

#[test]
fn the_page_on_the_ladder_goes_as_it_shows() {
    let start = "```console\n$ cp -r \"$EXAMPLES\" examples\n```\n".to_owned();
    let examples = repository("examples");
    transcript::run(&(start + &page("docs/ladder.md")), &[("EXAMPLES", examples.as_str())]);
}

#[test]
fn the_first_example_of_each_format_is_a_sound_file() {
    let folder = test_support::Scratch::new(&[("tools/sales.md", "---\nbase: https://sales.example\n---")]);
    for (name, file) in [
        ("manifests", "manifests/a.yaml"),
        ("deliverable-specs", "deliverable-specs/a.json"),
        ("templates", "templates/a.hbs"),
        ("agents-md", "AGENTS.md"),
        ("agent", "agents/writer/agent.md"),
        ("skills", "skills/proofread/SKILL.md"),
    ] {
        let text = page(&format!("docs/{name}.md"));
        let (_, example) = text.split("```").nth(1).unwrap().split_once('\n').unwrap();
        folder.write(file, example);
    }
    let said = bailiwick(&["-C", folder.root().as_str(), "check"]);
    assert_eq!(said, "checked 7 files: 0 errors, 0 warnings\n");
}
