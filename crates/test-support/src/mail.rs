//! An SMTP relay on loopback, which keeps what it is sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

/// It listens for as long as the process lives.
#[derive(Debug, Clone)]
pub struct Relay {
    /// Its port on 127.0.0.1.
    pub port: u16,
    messages: Arc<Mutex<Vec<String>>>,
}

impl Relay {
    /// The messages so far.
    pub fn all(&self) -> Vec<String> {
        self.messages.lock().unwrap().clone()
    }

    /// `converse` is told how many connections came before, and keeps a message before it accepts it.
    pub fn listen(converse: impl Fn(std::net::TcpStream, usize, &dyn Fn(String)) + Send + 'static) -> Self {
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

/// Puts off its first `busy` connections.
pub fn smtp(busy: usize) -> Relay {
    Relay::listen(move |mut stream, number, keep| {
        stream.write_all(if number < busy { b"421 busy\r\n" } else { b"220 here\r\n" }).unwrap();
        take_mail(&mut stream, keep);
    })
}

/// Answers a client that has been greeted, until it leaves or asks for TLS. A message is all that it said.
pub fn take_mail(stream: &mut (impl Read + Write), keep: &dyn Fn(String)) {
    let (mut reader, mut said, mut is_data) = (BufReader::new(stream), String::new(), false);
    let mut line = String::new();
    while reader.read_line(&mut line).is_ok_and(|length| length > 0) {
        said += &line;
        let answer = match (is_data, std::mem::take(&mut line).split([' ', '\r']).next().unwrap()) {
            (true, _) if said.ends_with("\r\n.\r\n") => {
                keep(said.clone());
                "250 taken"
            }
            (true, _) => continue,
            (_, "EHLO") => "250-here\r\n250-STARTTLS\r\n250 AUTH PLAIN",
            (_, "STARTTLS") => "220 go on",
            (_, "AUTH") => "235 known",
            (_, "DATA") => "354 go on",
            _ => "250 ok",
        };
        is_data = answer.starts_with("354");
        if reader.get_mut().write_all(format!("{answer}\r\n").as_bytes()).is_err()
            || answer.starts_with("220")
        {
            return;
        }
    }
}
