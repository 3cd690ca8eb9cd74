//! An HTTP and an SMTP listener on loopback, which keep what they are sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

/// What a listener has been sent, a message at a time.
#[derive(Clone)]
pub(crate) struct Heard {
    pub(crate) port: u16,
    messages: Arc<Mutex<Vec<String>>>,
}

impl Heard {
    pub(crate) fn all(&self) -> Vec<String> {
        self.messages.lock().unwrap().clone()
    }

    /// `converse` is told how many connections came before, and keeps a message before it accepts it.
    fn listen(converse: impl Fn(std::net::TcpStream, usize, &dyn Fn(String)) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let heard = Self { port: listener.local_addr().unwrap().port(), messages: Arc::default() };
        let messages = heard.messages.clone();
        std::thread::spawn(move || {
            for (number, stream) in listener.incoming().enumerate() {
                converse(stream.unwrap(), number, &|message| messages.lock().unwrap().push(message));
            }
        });
        heard
    }
}

/// Answers with each of `statuses` in turn, and with the last from then on. A status may have headers after it.
pub(crate) fn http(statuses: &[&str]) -> Heard {
    let statuses: Vec<String> = statuses.iter().map(|status| (*status).to_owned()).collect();
    Heard::listen(move |stream, number, keep| {
        let (mut reader, mut request) = (BufReader::new(stream), String::new());
        while !request.ends_with("\r\n\r\n") && reader.read_line(&mut request).unwrap() > 0 {}
        let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        reader.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
        keep(request);
        let status = statuses.get(number).or(statuses.last()).unwrap();
        write!(reader.get_mut(), "HTTP/1.1 {status}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
            .unwrap();
    })
}

/// Puts off its first `busy` connections. A message is all that the client said.
pub(crate) fn smtp(busy: usize) -> Heard {
    Heard::listen(move |stream, number, keep| {
        let (mut reader, mut said) = (BufReader::new(stream), String::new());
        let mut answer = if number < busy { "421 busy" } else { "220 ready" };
        while write!(reader.get_mut(), "{answer}\r\n").is_ok() && !answer.starts_with(['4']) {
            let start = said.len();
            loop {
                let has_more = reader.read_line(&mut said).unwrap_or(0) > 0;
                if !has_more {
                    return;
                }
                if !answer.starts_with("354") || said.ends_with("\r\n.\r\n") {
                    break;
                }
            }
            if answer.starts_with("354") {
                keep(said.clone());
            }
            answer = if said.get(start..) == Some("DATA\r\n") { "354 go on" } else { "250 ok" };
        }
    })
}
