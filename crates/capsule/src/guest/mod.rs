//! The guest's side of the wire, for tools written in Rust.

mod context;
mod workers;

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::{fmt, io};

use rustix::fs::FileType;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::context::Context;
use self::context::Link;
use self::workers::Workers;
use crate::BoxError;
use crate::wire::{DESCRIPTOR, Deframer, Fault, ToGuest, ToHost, VERSION};

/// Runs a call, and gives the frame that ends it.
type Handler = Arc<dyn Fn(Value, &Context) -> Result<ToHost, BoxError> + Send + Sync>;

/// Serves tools written in Rust. Up to 256 calls run at once, each on a thread; a panic fails only its own.
///
/// ```no_run
/// #[derive(serde::Deserialize)]
/// struct File { path: String }
///
/// bailiwick_capsule::Guest::new()
///     .tool("file.read", |file: File, _| Ok(std::fs::read_to_string(file.path)?))
///     .serve()?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Guest {
    tools: BTreeMap<String, Handler>,
}

impl Guest {
    /// A guest with no tools.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool.
    pub fn tool<I: DeserializeOwned, O: Serialize>(
        mut self,
        name: impl Into<String>,
        tool: impl Fn(I, &Context) -> Result<O, BoxError> + Send + Sync + 'static,
    ) -> Self {
        let handler = move |input, context: &Context| {
            let value = serde_json::to_value(tool(serde_json::from_value(input)?, context)?)?;
            Ok(ToHost::Result { id: context.id, value })
        };
        self.tools.insert(name.into(), Arc::new(handler));
        self
    }

    /// Adds a tool whose result is what it gives to [`Context::send`].
    pub fn stream<I: DeserializeOwned>(
        mut self,
        name: impl Into<String>,
        tool: impl Fn(I, &Context) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Self {
        let handler = move |input, context: &Context| {
            tool(serde_json::from_value(input)?, context).map(|()| ToHost::End { id: context.id })
        };
        self.tools.insert(name.into(), Arc::new(handler));
        self
    }

    /// Serves the host that started this process, on descriptor 3, until it hangs up.
    pub fn serve(self) -> io::Result<()> {
        #[expect(unsafe_code, reason = "an inherited descriptor can only be named by its number")]
        // SAFETY: the host leaves descriptor 3 open for the life of the process. It is only borrowed, to be
        // copied, so whoever else may hold it is undisturbed; without a host, `fstat` finds no socket there.
        let inherited = unsafe { BorrowedFd::borrow_raw(DESCRIPTOR.into()) };
        if !rustix::fs::fstat(inherited)
            .is_ok_and(|file| FileType::from_raw_mode(file.st_mode) == FileType::Socket)
        {
            return Err(io::Error::other("this program is a capsule's guest, and no host has started it"));
        }
        rustix::io::fcntl_setfd(inherited, rustix::io::FdFlags::CLOEXEC)?;
        self.serve_on(inherited.try_clone_to_owned()?.into())
    }

    /// Serves the host at the other end of `socket` until it hangs up, then cancels the calls that are left.
    pub fn serve_on(self, socket: UnixStream) -> io::Result<()> {
        let link = Arc::new(Link::new(socket.try_clone()?));
        let outcome = self.listen(&socket, &link);
        link.close();
        outcome
    }

    fn listen(&self, socket: &UnixStream, link: &Arc<Link>) -> io::Result<()> {
        let (mut frames, workers) = (Deframer::default(), Workers::default());
        link.send(&ToHost::Hello { version: VERSION })?;
        loop {
            match frames.fill(socket) {
                Ok(0) => return Ok(()),
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
            while let Some(json) = frames.take().map_err(io::Error::other)? {
                match serde_json::from_slice(json)? {
                    ToGuest::Hello { version: VERSION, .. } => {}
                    ToGuest::Hello { version, .. } => {
                        return Err(io::Error::other(format!(
                            "the host speaks version {version}, not {VERSION}"
                        )));
                    }
                    ToGuest::Call { id, tool, input } => {
                        let (handler, context) = (self.tools.get(&*tool).cloned(), link.open(id));
                        let (tool, input) = (tool.into_owned(), input.into_owned());
                        workers.run(move || run(handler.ok_or(tool), input, &context))?;
                    }
                    ToGuest::Cancel { id } => link.cancel(id)?,
                    ToGuest::More { id, items } => link.grant(id, items),
                    ToGuest::Reply { ask, value, error } => link.deliver(ask, error.map_or(Ok(value), Err)),
                }
            }
        }
    }
}

fn run(handler: Result<Handler, String>, input: Value, context: &Context) {
    let attempt = || {
        context.check()?;
        let handler = handler.map_err(|name| format!("the guest has no tool named `{name}`"))?;
        let frame = handler(input, context)?;
        // The host may close the guest as soon as it has the frame, and what the tool holds must be released by then.
        drop(handler);
        Ok(context.link.send(&frame)?)
    };
    let outcome: Result<(), BoxError> = catch_unwind(AssertUnwindSafe(attempt)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(format!("the tool panicked: {}", text.unwrap_or("no message")).into())
    });
    if let Err(error) = outcome {
        let fault = Box::new(Fault { message: error.to_string(), ..Fault::default() });
        // If this fails too the host is gone, which the listener sees.
        let _ = context.link.send(&ToHost::Error { id: context.id, fault });
    }
}

impl fmt::Debug for Guest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Guest").field("tools", &self.tools.keys()).finish()
    }
}
