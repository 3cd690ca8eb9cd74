//! Guests that are written from the wire's specification alone, and that break it.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::time::Duration;

use bailiwick_capsule::{BoxError, Capsule, ErrorKind, Kit, Launcher, Running, Started, Terms, Tool};
use serde_json::{Value, json};
use test_support::eventually;

use crate::fixture::Project;

const HELLO: &str = r#"{"hello":{"version":1}}"#;

/// Hands the guest's socket to the test.
struct Puppet(mpsc::Sender<UnixStream>);
struct Strings(UnixStream);

impl Launcher for Puppet {
    fn launch(&self, socket: UnixStream, _: &Terms) -> Result<Started, BoxError> {
        self.0.send(socket.try_clone()?)?;
        Ok(Started::new(Strings(socket)))
    }
}

impl Running for Strings {
    fn kill(&self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }

    fn wait(&self, _: Duration) -> Option<String> {
        None
    }
}

fn puppet() -> (Capsule, mpsc::Receiver<UnixStream>) {
    let (sender, sockets) = mpsc::channel();
    let kit = Kit::new(Puppet(sender), [Tool::new("any", json!({}))]);
    (Capsule::builder(Project::new(json!({})).policy).kit(kit).build().unwrap(), sockets)
}

fn framed(texts: &[&str]) -> Vec<u8> {
    texts
        .iter()
        .flat_map(|text| u32::try_from(text.len()).unwrap().to_be_bytes().into_iter().chain(text.bytes()))
        .collect()
}

fn read_frame(mut socket: &UnixStream) -> Value {
    let mut length = [0; 4];
    socket.read_exact(&mut length).unwrap();
    let mut json = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut json).unwrap();
    serde_json::from_slice(&json).unwrap()
}

#[test]
fn each_breach_ends_the_guest_and_the_next_call_works() {
    let too_many: Vec<_> = [HELLO].into_iter().chain([r#"{"item":{"id":1,"value":0}}"#; 33]).collect();
    for (bytes, reason) in [
        (b"GET / HTTP/1.1\r\n".to_vec(), "64 MiB"),
        (framed(&[HELLO, "not json"]), "expected"),
        (framed(&[HELLO, ""]), "EOF"),
        (framed(&[HELLO, r#"{"grant":{"id":1}}"#]), "unknown variant"),
        (framed(&[r#"{"hello":{"version":2}}"#]), "version 2"),
        (framed(&[r#"{"result":{"id":1}}"#]), "must come first"),
        (framed(&[HELLO, r#"{"result":{"id":77}}"#]), "call 77"),
        (framed(&too_many), "more items"),
    ] {
        let (capsule, sockets) = puppet();
        let call = capsule.start("any", &json!(0)).unwrap();
        let mut socket = sockets.recv().unwrap();
        socket.write_all(&bytes).unwrap();
        // Items that are taken earn credit, so none is taken until the host has hung up.
        socket.read_to_end(&mut Vec::new()).unwrap();
        let error = call.wait().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Protocol && error.to_string().contains(reason),
            "{reason}: {error:?}"
        );

        let call = capsule.start("any", &json!(0)).unwrap();
        sockets
            .recv()
            .unwrap()
            .write_all(&framed(&[HELLO, r#"{"result":{"id":2,"value":"fine"}}"#]))
            .unwrap();
        assert_eq!(call.wait().unwrap(), "fine");
    }
}

#[test]
fn a_result_that_is_nested_too_deeply_fails_only_its_own_call() {
    let (capsule, sockets) = puppet();
    let (deep, plain) = (capsule.start("any", &json!(0)).unwrap(), capsule.start("any", &json!(0)).unwrap());
    let nested = format!(r#"{{"result":{{"id":1,"value":{}{}}}}}"#, "[".repeat(9999), "]".repeat(9999));
    sockets.recv().unwrap().write_all(&framed(&[HELLO, &nested, r#"{"result":{"id":2}}"#])).unwrap();
    assert_eq!(deep.wait().unwrap_err().kind(), ErrorKind::Failed);
    assert_eq!(plain.wait().unwrap(), Value::Null);
}

#[test]
fn a_cancel_overtakes_the_calls_that_are_waiting_to_be_written() {
    let (capsule, sockets) = puppet();
    let (first, large) = (capsule.start("any", &json!(0)).unwrap(), Value::from("x".repeat(1 << 20)));
    let mut calls: Vec<_> = (0..4).map(|_| capsule.start("any", &large).unwrap()).collect();
    drop((calls.remove(2), first));
    let socket = sockets.recv().unwrap();
    let summary = |frame: Value| {
        frame.as_object().unwrap().iter().map(|(kind, body)| format!("{kind} {}", body["id"])).collect()
    };
    let seen: Vec<String> = (0..6).map(|_| summary(read_frame(&socket))).collect();
    assert_eq!(seen, ["hello null", "call 1", "call 2", "cancel 1", "call 3", "call 5"]);
}

#[test]
fn a_guest_that_never_reads_holds_nobody_past_the_timeout() {
    let (capsule, sockets) = puppet();
    let error =
        capsule.with_timeout(Duration::from_millis(50)).call("any", &"x".repeat(4 << 20).into()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    let mut socket = sockets.recv().unwrap();
    eventually(|| socket.write(&[]).is_err());
}
