//! A tool that uses the policy engine alone: it gates what an agent proposes, and asks about escalations.
//!
//! `cargo run -p policy-gate` judges a few sample lines; give it lines of your own as arguments.
#![expect(clippy::print_stdout, reason = "it is a command")]

use std::error::Error;

use bailiwick_policy::{Anchors, Answer, Approvals, Layer, Policy, Question, Request};

const POLICY: &str = r#"{
    "fs": { "read": ".", "write": "out", "deny": ".env" },
    "proc": { "allow": ["git *", "head *"], "deny": "git push --force*", "escalate": "git push *" }
}"#;

const SAMPLES: [&str; 5] = [
    "git log --oneline | head -5 > out/log.txt",
    "git push origin main",
    "git push origin main",
    "bash -c 'git -C api push -f'",
    "git diff > README.md",
];

fn main() -> Result<(), Box<dyn Error>> {
    let policy = Policy::new(Layer::new("team", serde_json::from_str(POLICY)?), &Anchors::new("/srv/app"))?;

    // A real host would show the question to a person.
    let approvals = Approvals::new(|question: &Question| {
        println!("asked    {}", question.ruling.reason);
        Ok(Answer::Session)
    });

    let given: Vec<String> = std::env::args().skip(1).collect();
    for line in if given.is_empty() { SAMPLES.map(String::from).to_vec() } else { given } {
        let request = Request::Shell(line);
        match approvals.settle(&request, &policy.decide(&request)) {
            Ok(()) => println!("go ahead {request}"),
            Err(refusal) => println!("refused  {refusal}"),
        }
    }
    Ok(())
}
