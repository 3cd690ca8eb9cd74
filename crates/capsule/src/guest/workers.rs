//! Threads for calls, made as they are needed and then kept.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};

use parking_lot::Mutex;

const MOST_THREADS: usize = 256;

type Job = Box<dyn FnOnce() + Send>;

pub(super) struct Workers {
    jobs: Sender<Job>,
    queue: Arc<Queue>,
}

struct Queue {
    jobs: Mutex<Receiver<Job>>,
    unfinished: AtomicUsize,
}

impl Default for Workers {
    fn default() -> Self {
        let (jobs, receiver) = mpsc::channel();
        Self { jobs, queue: Arc::new(Queue { jobs: Mutex::new(receiver), unfinished: AtomicUsize::new(0) }) }
    }
}

impl Workers {
    pub(super) fn run(&self, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let threads = Arc::strong_count(&self.queue) - 1;
        if self.queue.unfinished.fetch_add(1, Ordering::Relaxed) >= threads && threads < MOST_THREADS {
            let queue = self.queue.clone();
            let spawned = std::thread::Builder::new().name("tool".to_owned()).spawn(move || queue.work());
            // At `limits.processes`, the threads that there are will do.
            if threads == 0 {
                spawned?;
            }
        }
        self.jobs.send(Box::new(job)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Queue {
    fn work(&self) {
        let next = || self.jobs.lock().recv();
        while let Ok(job) = next() {
            job();
            self.unfinished.fetch_sub(1, Ordering::Relaxed);
        }
    }
}
