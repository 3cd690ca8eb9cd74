//! The private tokio runtime that drives sockets and timers, and a way to block on it from any thread.

use std::io;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};

use crate::Cancel;

static RUNTIME: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).thread_name("bailiwick io").enable_all().build()
});

/// The runtime, which is started at its first use.
pub(crate) fn handle() -> io::Result<&'static Handle> {
    RUNTIME.as_ref().map(Runtime::handle).map_err(|error| io::Error::new(error.kind(), error.to_string()))
}

/// Gives a signal after a time, unless it is dropped first.
pub(crate) struct Alarm(tokio::task::JoinHandle<()>);

impl Alarm {
    pub(crate) fn set(time: Duration, cancel: Cancel) -> io::Result<Self> {
        Ok(Self(handle()?.spawn(async move {
            tokio::time::sleep(time).await;
            cancel.cancel();
        })))
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.0.abort();
    }
}

struct Unpark(std::thread::Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Polls `future` on this thread until it is ready, or gives `None` once cancelled. Unlike tokio's `block_on`,
/// this works inside a host's own runtime.
pub(crate) fn block_on<T>(handle: &Handle, cancel: &Cancel, future: impl Future<Output = T>) -> Option<T> {
    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    let interrupt = waker.clone();
    let _listening = cancel.on_cancel(move || interrupt.wake());
    // A host's task that has used up its budget would otherwise wait for a scheduler that this thread blocks.
    let mut future = pin!(tokio::task::unconstrained(future));
    let _entered = handle.enter();
    while !cancel.is_cancelled() {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return Some(value),
            Poll::Pending => std::thread::park(),
        }
    }
    None
}
