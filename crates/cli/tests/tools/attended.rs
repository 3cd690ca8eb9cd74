//! Calls that need a person, or a certificate.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::place::Place;

#[test]
fn call_puts_an_escalation_to_the_person_at_the_terminal() {
    let place = Place::new()
        .with("tools/bell.ts", "export const ring = (times: number): string => `rang ${times}`")
        .with("rules.yaml", "tools: {escalate: bell.*}");
    let call = "bailiwick call --policy rules.yaml bell.ring";
    let mut terminal = place.on_terminal(&format!("{call} 2; {call} 3"));
    let question = terminal.expect("Allow it?");
    assert!(question.contains("call bell.ring") && question.contains(r#"{"times":2}"#), "{question}");
    terminal.type_in("y\n");
    terminal.expect("\"rang 2\"");
    terminal.expect("Allow it?");
    terminal.type_in("\n");
    assert!(!terminal.expect("error: the policy needs approval").contains("rang"));
}

#[test]
fn an_https_tool_sends_its_secret_only_to_a_server_that_it_can_verify() {
    let server = "const read = require('node:fs').readFileSync, seen = [];
        const server = require('node:https').createServer({ key: read('server.key'), cert: read('server.pem') },
            (request, response) => response.end(`${seen.push(0)}: ${request.headers.authorization === 'Bearer hunter2'}`));
        server.listen(0, '127.0.0.1', () => console.log(String(server.address().port)));
        process.stdin.on('end', process.exit).resume()";
    let place = Place::new();
    let certify =
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=test";
    let issue =
        "-CA root.pem -CAkey root.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:api.test";
    place.sh(&format!("for name in root other; do {certify} -keyout $name.key -out $name.pem; done")).ok();
    place.sh(&format!("{certify} {issue} -keyout server.key -out server.pem")).ok();
    let mut node = Command::new("node");
    let node =
        node.args(["-e", server]).current_dir(place.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = node.spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();

    let tool = |host| {
        format!("---\nbase: https://{host}.test:{port}\nheaders: {{authorization: 'Bearer ${{KEY}}'}}\n---")
    };
    let place = place
        .with("tools/api.md", &tool("api"))
        .with("tools/misnamed.md", &tool("misnamed"))
        .with("rules.yaml", &format!("network: {{allow: ['*.test:{port}', '127.0.0.1:{port}']}}"));
    let call = |root: &str, name: &str| {
        let options = format!("--policy rules.yaml --resolve {name}.test=127.0.0.1");
        place.sh(&format!(
            "BAILIWICK_ALLOW_ENV=KEY KEY=hunter2 SSL_CERT_FILE={root}.pem bailiwick call {options} {name}"
        ))
    };
    call("other", "api").ends(1, "certificate");
    call("root", "misnamed").ends(1, "certificate");
    assert_eq!(call("root", "api").ok(), "{\"status\":200,\"body\":\"1: true\"}\n");
    server.wait().unwrap();
}
