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
    let examples = repository().join("examples");
    transcript::run(&(start + &page("docs/ladder.md")), &[("EXAMPLES", examples.to_str().unwrap())]);
}

#[test]
fn the_first_example_of_each_format_is_a_sound_file() {
    let folder = tempfile::tempdir().unwrap();
    for (name, file) in [
        ("manifests", "manifests/a.yaml"),
        ("deliverable-specs", "deliverable-specs/a.json"),
        ("templates", "templates/a.hbs"),
        ("agents-md", "AGENTS.md"),
        ("agent", "agents/writer/agent.md"),
        ("skills", "skills/proofread/SKILL.md"),
    ] {
        let (text, file) = (page(&format!("docs/{name}.md")), folder.path().join(file));
        let (_, example) = text.split("```").nth(1).unwrap().split_once('\n').unwrap();
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, example).unwrap();
    }
    std::fs::create_dir(folder.path().join("tools")).unwrap();
    std::fs::write(folder.path().join("tools/sales.md"), "---\nbase: https://sales.example\n---").unwrap();
    let said = bailiwick(&["-C", folder.path().to_str().unwrap(), "check"]);
    assert_eq!(said, "checked 7 files: 0 errors, 0 warnings\n");
}
