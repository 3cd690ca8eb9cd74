//! Clients that stall.

use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::mpsc;
use std::time::Duration;

use bailiwick_runtime::Cancel;
use bailiwick_runtime::serve::{Body, Response, Server};
use serde_json::json;

use crate::fixture::assert_has;

const MINUTE: Duration = Duration::from_secs(60);

/// Tells the test when it is dropped.
struct Farewell(mpsc::Sender<()>);

impl Drop for Farewell {
    fn drop(&mut self) {
        let _ = self.0.send(());
    }
}

#[test]
fn a_client_that_stalls_is_dropped_and_a_slow_handler_is_not() {
    let ((sender, ended), stop, patience) = (mpsc::channel(), Cancel::new(), Duration::from_secs(1));
    let server = Server::bind(([127, 0, 0, 1], 0).into(), None).unwrap().patience(patience);
    let server = server.mount("/endless", move |_, _| {
        let farewell = Farewell(sender.clone());
        let parts = std::iter::repeat_with(move || (&farewell, Ok(vec![0; 1 << 16])).1);
        Response { status: 200, headers: Vec::new(), body: Body::Parts(Box::new(parts)) }
    });
    let server =
        server.mount("/slow", move |_, cancel| Response::json(200, &json!([cancel.wait(patience * 3)])));
    let (address, stopping) = (server.address(), stop.clone());
    let serving = std::thread::spawn(move || server.run(&stopping).unwrap());

    let send = |text: &str| {
        let mut connection = TcpStream::connect(address).unwrap();
        connection.set_read_timeout(Some(MINUTE)).unwrap();
        connection.write_all(text.replace('\n', "\r\n").as_bytes()).unwrap();
        connection
    };
    let _unread = send("GET /endless HTTP/1.1\nhost: localhost\n\n");
    let connections = [
        "",
        "GET /slow HTTP/1.1\nhost: local",
        "POST /slow HTTP/1.1\nhost: localhost\ncontent-length: 9\n\nhalf",
        "GET /slow HTTP/1.1\nhost: localhost\n\n",
    ];
    // Each is read to its end, so the server has closed it.
    let [silent, half_head, half_body, whole] =
        connections.map(send).map(|open| io::read_to_string(open).unwrap());
    assert_eq!([silent, half_head], ["", ""]);
    assert_has(half_body, "408");
    assert_has(whole, "[false]");
    ended.recv_timeout(MINUTE).unwrap();
    stop.cancel();
    serving.join().unwrap();
}
