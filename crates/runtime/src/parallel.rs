//! Doing several things at once, on threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use parking_lot::Mutex;

/// Does `work` for each item, `width` at a time, and gives the results in the items' order. No more are begun once
/// a result `is_last`.
pub(crate) fn side_by_side<T: Sync, R: Send>(
    items: &[T],
    width: usize,
    is_last: impl Fn(&R) -> bool + Sync,
    work: impl Fn(usize, &T) -> R + Sync,
) -> Vec<R> {
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let take = || {
        let index = next.fetch_add(1, Ordering::Relaxed);
        Some((index, items.get(index)?))
    };
    let worker = || {
        while let Some((index, item)) = take() {
            let result = work(index, item);
            if is_last(&result) {
                next.store(items.len(), Ordering::Relaxed);
            }
            results.lock().push((index, result));
        }
    };
    thread::scope(|scope| {
        // If the system has no more threads, those that there are do it all.
        (1..width.min(items.len())).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, worker)));
        worker();
    });
    let mut results = results.into_inner();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
