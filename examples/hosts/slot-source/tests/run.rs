//! The example does what it says.

#[test]
fn only_the_customers_tickets_are_read_and_each_revision_once() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_example-slot-source")).output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    let mut asked: Vec<_> =
        said.lines().filter_map(|line| line.strip_prefix("  the store is asked for ")).collect();
    asked.sort_unstable();
    assert_eq!(asked, ["1@1", "2@1", "2@2"]);
    assert!(
        said.contains("Unchanged: []") && said.ends_with("Applied: [\"references/tickets/2.md\"]\n"),
        "{said}"
    );
}
