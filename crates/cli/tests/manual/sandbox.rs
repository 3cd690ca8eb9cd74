//! The page on the sandbox.

use crate::{page, transcript};

#[test]
fn the_sandbox_page_goes_as_it_shows() {
    let page = page("docs/sandbox.md");
    let policy = page.split("```yaml\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let project = r#"mkdir app; cd app; echo "$POLICY" > policy.yaml; echo KEY > .env; echo hello | tee notes > ../diary"#;
    transcript::run(&format!("```console\n$ {project}\n```\n{page}"), &[("POLICY", policy)]);
}
