//! Runs long jobs in parallel, each on a thread pool of its own.

use std::sync::Mutex;

use anyhow::Result;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// The stack of a pool's thread is as large as a main thread's on Linux.
const STACK_SIZE: usize = 8 << 20;

/// A pool of `thread_count` threads, each of which calls `on_thread_start` first. 0 is rayon's default count.
pub fn build_thread_pool(
    thread_count: usize,
    on_thread_start: impl Fn() + Send + Sync + 'static,
) -> Result<ThreadPool> {
    let builder = ThreadPoolBuilder::new().num_threads(thread_count).stack_size(STACK_SIZE);
    Ok(builder.start_handler(move |_| on_thread_start()).build()?)
}

/// Applies `work` to each item on at most `max_workers` workers, and returns the results in the items' order.
///
/// The workers divide the current pool's thread count equally. Each has its own pool, so it never blocks on another
/// worker's tasks. Each new thread calls `on_thread_start` first.
pub fn map_parallel<I: Sync, T: Send>(
    items: &[I],
    max_workers: usize,
    on_thread_start: impl Fn() + Clone + Send + Sync + 'static,
    work: impl Fn(&I) -> T + Sync,
) -> Result<Vec<T>> {
    let thread_count = rayon::current_num_threads();
    let worker_count = thread_count.min(max_workers).max(1);
    let pools = (0..worker_count)
        .map(|_| build_thread_pool(thread_count / worker_count, on_thread_start.clone()))
        .collect::<Result<Vec<_>>>()?;
    let queue = Mutex::new(items.iter().enumerate());
    let pop_item = || queue.lock().expect("no work is done under the lock").next();
    let drain_queue = || std::iter::from_fn(pop_item).map(|(index, item)| (index, work(item))).collect::<Vec<_>>();
    let mut results: Vec<(usize, T)> = std::thread::scope(|scope| {
        let workers: Vec<_> = pools.iter().map(|pool| scope.spawn(|| pool.install(drain_queue))).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
