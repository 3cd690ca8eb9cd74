//! A repository behind a password, on a server that the test starts.

use scripted_model::Site;

use crate::project::Project;

/// Serves `origin` over git's plain HTTP protocol, to the user `me` with the password `hunter2`.
fn serve(project: &Project) -> String {
    project.sh("git clone -q --bare origin app.git; git -C app.git update-server-info");
    let root = project.root().to_owned();
    let site = Site::new(move |request| {
        let path = request.split([' ', '?']).nth(1).unwrap_or_default();
        match std::fs::read(root.join(path.trim_start_matches('/'))) {
            _ if !request.contains("Basic bWU6aHVudGVyMg==\r\n") => {
                ("401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"git\"", Vec::new())
            }
            Ok(body) => ("200 OK", body),
            Err(_) => ("404 Not Found", Vec::new()),
        }
    });
    site.address.to_string()
}

const SPEC: &str = "inputs: {repoRef: {type: string}}\nmounts: {inputs: true, repos: true}
    env: [{name: REPO, value: '${input.repoRef}'}]";

#[test]
fn the_users_credential_helper_is_asked_and_left_behind() {
    let project = Project::new(SPEC);
    let apply = format!("bailiwick apply job -i repoRef=http://{}/app.git --into image", serve(&project));
    project.fails(&apply, 1, "could not read Username");
    project
        .sh("git config --global credential.helper '!f() { echo username=me; echo password=hunter2; }; f'");
    project.sh(&apply);
    assert_eq!(
        project.sh("cat image/repos/app/a.txt; grep -rl -e hunter2 -e helper image home/.cache || true"),
        "one"
    );
}

#[test]
fn a_password_in_a_url_reaches_no_file_and_no_message() {
    let project = Project::new(SPEC);
    let address = serve(&project);
    let request = |password| format!("job -i repoRef=http://me:{password}@{address}/app.git");
    let said = project.fails(&format!("bailiwick plan {}", request("hunter3")), 1, "Authentication failed");
    assert!(!said.contains("hunter3"), "{said}");

    project.sh(&format!(
        "bailiwick plan {0} --json > plan; bailiwick apply {0} --into image",
        request("hunter2")
    ));
    assert_eq!(project.sh("cat image/repos/app/a.txt; grep -rl hunter2 plan image home || true"), "one");
    assert_eq!(
        project.sh("git -C image/repos/app remote get-url origin"),
        format!("http://{address}/app.git")
    );
}
